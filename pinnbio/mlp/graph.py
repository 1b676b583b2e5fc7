"""Runs an epoch on a GPU as one CUDA graph, since launching its many small kernels takes longer than they do."""

from collections.abc import Callable

import torch

WARM_UP = 3  # calls that run eagerly, as in PyTorch's own make_graphed_callables


class GraphedStep:
    """Each call does `step` once: at first eagerly, and after the warm-up by replaying a graph of it.

    `step` must keep its shapes, change only in place what outlasts it, and never exchange a value with the host.
    Libraries set themselves up at their first use on a stream, which a graph cannot capture. So the warm-up runs on
    a side stream, as PyTorch requires, and the capture on that same stream.
    """

    def __init__(self, step: Callable[[], None]) -> None:
        self._step = step
        self._side_stream = torch.cuda.Stream()
        self._warm_ups = 0
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self) -> None:
        if self._warm_ups < WARM_UP:
            self._warm_up()
            return
        if self._graph is None:
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph, stream=self._side_stream):
                self._step()  # which is recorded here, and not run
        self._graph.replay()

    def _warm_up(self) -> None:
        """Do the step on the side stream, in order with what the main stream does before and after it."""
        main_stream = torch.cuda.current_stream()
        self._side_stream.wait_stream(main_stream)
        with torch.cuda.stream(self._side_stream):
            self._step()
        main_stream.wait_stream(self._side_stream)
        self._warm_ups += 1
