"""The targets of many members, stacked into arrays on a device."""

from collections.abc import Callable, Sequence

import numpy as np

from pinnbio.collocation.layer import Layer
from pinnbio.collocation.segments import Segment
from pinnbio.collocation.targets import Targets
from pinnbio.device import Array
from pinnbio.shapes import Floats, padded

# The attributes of a batch whose first axis counts the members, and those whose second does.
_MEMBERS_FIRST = ("grid_time", "time_slope", "data_time", "data_neurons", "tied", "unit", "signed", "hidden")
_MEMBERS_SECOND = ("grid_conditions", "data_conditions", "start_conditions", "value", "weight", "unmeasured")


class Batch:
    """All that comes from data, for members of one model with equally many experiments and segments.

    What formulas take or give has its quantities on the first axis. Members with fewer sampling times are padded.
    """

    def __init__(self, targets: Sequence[Targets], layer: Layer) -> None:
        device = layer.device
        model = targets[0].problem.model
        equations = model.collocated
        self.segments = len(targets[0].segments)
        self.segments_per_experiment = targets[0].segments_per_experiment
        self.is_whole = targets[0].segments[0].is_whole

        distinct = {one: place for place, one in enumerate(dict.fromkeys(targets))}
        place_of_member = device.put([distinct[one] for one in targets])
        most_times = max(one.time.shape[1] for one in distinct)

        def per_member(array_of: Callable[[Targets], object]) -> Array:
            return device.put([array_of(one) for one in distinct])[place_of_member]

        def per_segment(array_of: Callable[[Segment, Floats], object]) -> Array:
            """Stack [B, E, ...] what a function makes of each segment and its sampling times."""
            return per_member(lambda one: list(map(array_of, one.segments, padded(one.time, most_times))))

        self.grid_time = per_segment(lambda segment, _: segment.times(layer.grid))  # [B, E, M]
        self.time_slope = per_segment(lambda segment, _: segment.warp.time_slope(layer.grid))
        self.data_time = per_segment(lambda _, times: times)  # [B, E, T]
        self.data_neurons = per_segment(lambda segment, times: layer.at(segment.warp.position(times)))  # [B, E, T, H]

        needed = slice(None) if equations.inputs else slice(1)  # without inputs, one time stands for all
        on_grid = per_segment(lambda segment, _: segment.conditions_at(segment.times(layer.grid[needed])))
        at_data = per_segment(lambda segment, times: segment.conditions_at(times[needed]))
        self.grid_conditions = device.permute(on_grid, 3, 0, 1, 2)  # [C + inputs, B, E, M or 1]
        self.data_conditions = device.permute(at_data, 3, 0, 1, 2)
        flags = device.permute(per_segment(lambda segment, _: _start_flags(segment)), 2, 0, 1)
        self.start_conditions = device.xp.concatenate([self.grid_conditions[..., :1], flags[..., None]])
        # 1 if a segment's start is tied to a value. A steady state is wherever the data say, since
        # the initial values only lead there.
        self.tied = per_segment(lambda segment, _: [float(not segment.start.is_steady)])

        value = per_member(lambda one: padded(one.value, most_times))
        weight = per_member(lambda one: padded(one.weight, most_times) * (np.arange(most_times) < one.time.shape[1]))
        self.value = device.permute(value, 2, 0, 1, 3)  # [O, B, E, T]
        self.weight = device.permute(weight, 2, 0, 1, 3)
        self.unmeasured = self.weight == 0
        self.hidden = per_member(lambda one: one.sizes == 0)  # [B, X] the states without measurements
        self.any_hidden = not all(one.sizes.all() for one in distinct)

        self.unit = per_member(lambda one: one.problem.searched.unit)  # [B, K]
        self.signed = per_member(lambda one: one.problem.searched.signed)
        # A slot is a parameter of the equations. With `per`, this is the coordinate in each slot [B, E, slots].
        self.binding = per_member(_binding) if model.spec.uses("per") else None

    def keep(self, members: Array) -> None:
        """Drop all but these members."""
        for name in _MEMBERS_FIRST:
            setattr(self, name, getattr(self, name)[members])
        for name in _MEMBERS_SECOND:
            setattr(self, name, getattr(self, name)[:, members])
        if self.binding is not None:
            self.binding = self.binding[members]


def _start_flags(segment: Segment) -> Floats:
    """Return the numbers that say how a segment starts. Uncut ones need none."""
    if segment.is_whole:
        return np.empty(0)
    start = segment.start
    return np.array([start.is_initial, *start.jump_counts, *start.record_numbers], dtype=float)


def _binding(targets: Targets) -> Array:
    """Return the coordinate in each slot of each segment [E, slots]."""
    problem = targets.problem
    by_experiment = problem.model.binding(problem.model.collocated, problem.data.experiments)
    return by_experiment.repeat(targets.segments_per_experiment, axis=0)
