"""A problem's targets at the points of one layer, as the kernels read them."""

import numpy as np

from pinnbio.collocation.kernels.structs import Tables
from pinnbio.collocation.layer import Layer
from pinnbio.collocation.segments import Segment
from pinnbio.collocation.targets import Targets
from pinnbio.shapes import Floats


def _start_flags(segment: Segment) -> list[float]:
    """Return the conditions that `with_segment_starts` adds. An uncut experiment needs none."""
    if segment.is_whole:
        return []
    start = segment.start
    return [start.is_initial, *start.jump_counts, *start.record_numbers]


def _rows(array: object) -> Floats:
    """Return the segments' arrays as the rows of a matrix."""
    stacked = np.array(array, dtype=float, order="C")
    return stacked.reshape(len(stacked), stacked[0].size)


def tables_of(targets: Targets, layer: Layer) -> Tables:
    problem = targets.problem
    segments = targets.segments
    time = np.hstack([[segment.times(layer.grid) for segment in segments], targets.time])
    positions = [segment.warp.position(own) for segment, own in zip(segments, targets.time, strict=True)]
    binding = problem.model.binding(problem.model.collocated, problem.data.experiments)
    return Tables(
        times=targets.time.shape[1],
        time=time,
        time_slope=_rows([segment.warp.time_slope(layer.grid) for segment in segments]),
        conditions=_rows([segment.conditions_at(own) for segment, own in zip(segments, time, strict=True)]),
        start_flags=_rows([_start_flags(segment) for segment in segments]),
        # A steady state is wherever the data say, since the initial values only lead there.
        is_tied=np.array([not segment.start.is_steady for segment in segments], dtype=np.int64),
        data_neurons=_rows(layer.at(np.array(positions))),
        value=_rows(targets.value),
        weight=_rows(targets.weight),
        binding=binding.repeat(targets.segments_per_experiment, axis=0).astype(np.int64),
        is_hidden=(targets.sizes == 0).astype(np.int64),
        unit=problem.searched.unit,
        is_signed=problem.searched.signed.astype(np.int64),
    )
