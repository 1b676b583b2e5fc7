"""Many MLPs as one, with a tangent carried forward beside each value.

The backward pass is written out, into buffers that last the whole training. Autograd allocates each of these
megabyte-sized tensors anew in every epoch, which costs more than the matrix products do.
"""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

ALIGNMENT = 16  # floats: each block of weights starts on a 64-byte boundary


def _gelu(z: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    cumulative, density = torch.special.ndtr(z), torch.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)
    return z * cumulative, cumulative + z * density, density * (2 - z * z)


def _sigmoid(z: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    h = z.sigmoid()
    return h, h * (1 - h), h * (1 - h) * (1 - 2 * h)


def _relu(z: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return z.relu(), (z > 0).to(z.dtype), torch.zeros_like(z)


# Each gives the value and two derivatives. tanh is not here: its derivatives follow from its value, in place.
_ACTIVATIONS: dict[str, Callable[[Tensor], tuple[Tensor, Tensor, Tensor]]] = {
    "gelu": _gelu,
    "sigmoid": _sigmoid,
    "relu": _relu,
}


class Architecture:
    """Where each layer's weights lie in a member's flat vector."""

    def __init__(self, sizes: list[int], activation: str) -> None:
        self.sizes, self.activation = sizes, activation
        self._shapes = [shape for a, b in pairwise(sizes) for shape in ((a, b), (1, b))]
        lengths = [-(-a * b // ALIGNMENT) * ALIGNMENT for a, b in self._shapes]
        self._offsets, self.size = np.cumsum([0, *lengths]).tolist(), sum(lengths)

    def layers(self, flat: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Views of each layer's weights [B, in, out] and biases [B, 1, out]."""
        views = [
            flat[:, at : at + a * b].view(-1, a, b) for at, (a, b) in zip(self._offsets, self._shapes, strict=False)
        ]
        return list(zip(views[::2], views[1::2], strict=True))

    def dropout(self, random: Tensor, share: float, like: Tensor) -> Tensor:
        """The factors on flat vectors that drop each neuron whose number [B, depth * width] is under `share`.

        A neuron is dropped at all inputs at once, so each pass is a smooth curve that has a derivative.
        """
        mask, kept = torch.ones_like(like), (random >= share).unflatten(1, (-1, self.sizes[1])) / (1 - share)
        for depth, (weight, _) in enumerate(self.layers(mask)[1:]):
            weight *= kept[:, depth, :, None]
        return mask

    def draw(self, seed: int) -> NDArray[np.float32]:
        """Xavier-uniform weights and zero biases."""
        flat, random = np.zeros(self.size, dtype=np.float32), np.random.default_rng([seed, 1])
        for at, (a, b) in zip(self._offsets[::2], self._shapes[::2], strict=False):
            flat[at : at + a * b] = random.uniform(-1, 1, a * b) * math.sqrt(6 / (a + b))
        return flat


class Passes:
    """Forward and backward passes over `points` inputs, of which the last `tangents` carry a tangent.

    Rows are the inputs, then those tangents. Batches may hold fewer members than `members`.
    """

    def __init__(self, architecture: Architecture, members: int, points: int, tangents: int, like: Tensor) -> None:
        self._architecture = architecture
        self._values, self._moving, self._tangents = (
            slice(points),
            slice(points - tangents, points),
            slice(points, None),
        )
        shape = (members, points + tangents, architecture.sizes[1])
        self._hidden = [like.new_empty(shape) for _ in architecture.sizes[2:]]
        self._errors: list[Tensor] = []
        self._inputs = like
        self._derivatives: list[tuple[Tensor, Tensor]] = []

    def forward(self, flat: Tensor, rows: Tensor) -> Tensor:
        """The outputs and their tangents [B, points + tangents, outputs]."""
        *hidden, (last, offset) = self._architecture.layers(flat)
        self._inputs, self._derivatives = rows, []
        for (weight, bias), buffer in zip(hidden, self._hidden, strict=True):
            rows = torch.bmm(rows, weight, out=buffer[: len(flat)])
            rows[:, self._values].add_(bias)
            self._activate(rows)
        rows = rows @ last
        rows[:, self._values].add_(offset)
        return rows

    def _activate(self, rows: Tensor) -> None:
        values, tangents = rows[:, self._values], rows[:, self._tangents]
        if self._architecture.activation == "tanh":
            values.tanh_()
            _through_tanh(tangents, rows[:, self._moving])
        else:
            value, first, second = _ACTIVATIONS[self._architecture.activation](values)
            self._derivatives.append((first, second[:, self._moving] * tangents))
            values.copy_(value)
            tangents.mul_(first[:, self._moving])

    def backward(self, flat: Tensor, error: Tensor, gradient: Tensor) -> None:
        """Write the weights' gradient, given the loss's gradient `error` by the outputs of the last `forward`."""
        self._errors = self._errors or [torch.empty_like(self._hidden[0]) for _ in range(2)]
        inputs = [self._inputs, *(buffer[: len(flat)] for buffer in self._hidden)]
        layers, gradients = self._architecture.layers(flat), self._architecture.layers(gradient)
        for depth in reversed(range(len(layers))):
            rows = inputs[depth]
            gradients[depth][0].copy_(rows.mT @ error)
            gradients[depth][1].copy_(error[:, self._values].sum(1, keepdim=True))
            if depth:
                error = torch.bmm(error, layers[depth][0].mT, out=self._errors[depth % 2][: len(flat)])
                self._deactivate(error, rows, depth - 1)

    def _deactivate(self, error: Tensor, rows: Tensor, depth: int) -> None:
        values, moving, tangents = error[:, self._values], error[:, self._moving], error[:, self._tangents]
        if self._architecture.activation == "tanh":
            h, spent = rows[:, self._moving], rows[:, self._tangents]  # not needed again, so it serves as scratch
            _through_tanh(values, rows[:, self._values])
            moving.addcmul_(spent.mul_(tangents), h, value=-2)
            _through_tanh(tangents, h)
        else:
            first, bend = self._derivatives[depth]
            values.mul_(first)
            moving.addcmul_(bend, tangents)
            tangents.mul_(first[:, self._moving])


def _through_tanh(tangent: Tensor, h: Tensor) -> None:
    """tangent *= 1 - h², in one pass."""
    torch.ops.aten.tanh_backward.grad_input(tangent, h, grad_input=tangent)
