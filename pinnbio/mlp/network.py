"""Many MLPs as one, with forward-mode differentiation: a tangent is carried beside each value that needs a derivative.

The backward pass is written out, into buffers that last the whole training. Autograd allocates each of these
megabyte-sized tensors anew in every epoch, which costs more than the matrix products do.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from pinnbio.mlp.architecture import Architecture


def _gelu(z: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    cumulative = torch.special.ndtr(z)
    density = torch.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)
    return z * cumulative, cumulative + z * density, density * (2 - z * z)


def _sigmoid(z: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    value = z.sigmoid()
    slope = value * (1 - value)
    return value, slope, slope * (1 - 2 * value)


def _relu(z: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return z.relu(), (z > 0).to(z.dtype), torch.zeros_like(z)


# Each gives the value and two derivatives. tanh is not here: its derivatives follow from its value, in place.
_ACTIVATIONS: dict[str, Callable[[Tensor], tuple[Tensor, Tensor, Tensor]]] = {
    "gelu": _gelu,
    "sigmoid": _sigmoid,
    "relu": _relu,
}


def _times_tanh_slope(factor: Tensor, tanh: Tensor) -> None:
    """Multiply `factor` by 1 - tanh², in place and in one pass."""
    torch.ops.aten.tanh_backward.grad_input(factor, tanh, grad_input=factor)


def dropout_factors(architecture: Architecture, random: Tensor, share: float, like: Tensor) -> Tensor:
    """Return factors on flat vectors that drop each neuron whose number [B, hidden_neurons] is under `share`.

    A neuron is dropped at all inputs at once, so each pass is a smooth curve that has a derivative.
    """
    kept = (random >= share).unflatten(1, (-1, architecture.sizes[1])) / (1 - share)
    factors = torch.ones_like(like)
    for depth, (outgoing, _) in enumerate(architecture.layers(factors)[1:]):
        outgoing *= kept[:, depth, :, None]
    return factors


class Passes:
    """Forward and backward passes over `points` inputs, of which the last `tangents` carry a tangent.

    Rows are the inputs, then those tangents. A batch may hold fewer members than `members`.
    """

    def __init__(self, architecture: Architecture, members: int, points: int, tangents: int, like: Tensor) -> None:
        self._architecture = architecture
        self._values = slice(points)
        self._carriers = slice(points - tangents, points)  # the values that carry a tangent
        self._tangents = slice(points, None)
        shape = (members, points + tangents, architecture.sizes[1])
        self._hidden = [like.new_empty(shape) for _ in architecture.sizes[1:-1]]
        self._errors: list[Tensor] = []  # two buffers that take turns, made by the first backward pass
        # What the last forward pass left for the backward one: its inputs and, unless the activation is tanh, each
        # hidden layer's first derivatives, and its second derivatives times the incoming tangents.
        self._inputs = like
        self._derivatives: list[tuple[Tensor, Tensor]] = []

    def forward(self, flat: Tensor, rows: Tensor) -> Tensor:
        """Return the outputs and their tangents [B, points + tangents, outputs]."""
        *hidden_layers, (last_weights, last_biases) = self._architecture.layers(flat)
        self._inputs = rows
        self._derivatives = []
        for (weights, biases), buffer in zip(hidden_layers, self._hidden, strict=True):
            rows = torch.bmm(rows, weights, out=buffer[: len(flat)])
            rows[:, self._values].add_(biases)
            self._activate(rows)
        rows = rows @ last_weights
        rows[:, self._values].add_(last_biases)
        return rows

    def _activate(self, rows: Tensor) -> None:
        """Apply the activation to the values, and its derivative to the tangents, in place."""
        values = rows[:, self._values]
        tangents = rows[:, self._tangents]
        if self._architecture.activation == "tanh":
            values.tanh_()
            _times_tanh_slope(tangents, rows[:, self._carriers])
        else:
            activated, first, second = _ACTIVATIONS[self._architecture.activation](values)
            self._derivatives.append((first, second[:, self._carriers] * tangents))
            values.copy_(activated)
            tangents.mul_(first[:, self._carriers])

    def backward(self, flat: Tensor, error: Tensor, gradient: Tensor) -> None:
        """Write the weights' `gradient`, given the loss's gradient `error` by the outputs of the last `forward`."""
        if not self._errors:
            self._errors = [torch.empty_like(self._hidden[0]) for _ in range(2)]
        members = len(flat)
        inputs = [self._inputs, *(buffer[:members] for buffer in self._hidden)]
        layers = self._architecture.layers(flat)
        gradients = self._architecture.layers(gradient)
        for depth in reversed(range(len(layers))):
            by_weights, by_biases = gradients[depth]
            by_weights.copy_(inputs[depth].mT @ error)
            by_biases.copy_(error[:, self._values].sum(1, keepdim=True))
            if depth > 0:
                weights, _ = layers[depth]
                error = torch.bmm(error, weights.mT, out=self._errors[depth % 2][:members])
                self._back_through_activation(error, inputs[depth], depth - 1)

    def _back_through_activation(self, error: Tensor, rows: Tensor, depth: int) -> None:
        """Turn the error by a hidden layer's activated `rows` into the error by its sums, in place.

        A tangent was multiplied by the slope at its carrier, so its error reaches that by the second derivative.
        """
        by_values = error[:, self._values]
        by_carriers = error[:, self._carriers]
        by_tangents = error[:, self._tangents]
        if self._architecture.activation == "tanh":
            carriers = rows[:, self._carriers]
            _times_tanh_slope(by_values, rows[:, self._values])
            # The second derivative is -2 tanh times the first, which the tangents hold. They are not needed again.
            scratch = rows[:, self._tangents].mul_(by_tangents)
            by_carriers.addcmul_(scratch, carriers, value=-2)
            _times_tanh_slope(by_tangents, carriers)
        else:
            first, second_times_tangents = self._derivatives[depth]
            by_values.mul_(first)
            by_carriers.addcmul_(second_times_tangents, by_tangents)
            by_tangents.mul_(first[:, self._carriers])
