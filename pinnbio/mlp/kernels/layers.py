"""One layer of an MLP over a few rows of inputs, in float32.

A layer's gradient is a sum over those rows of an input times an error. So it is never stored: Adam's step computes
each number when it needs it, and its norm comes from the rows' scalar products.
"""

import math

from pinnbio.collocation.kernels.algebra import long_dot
from pinnbio.compiled.blocks import One, Sixteen, Sized, read_block, square_roots, write_block
from pinnbio.compiled.structs import Singles, Struct, kernel
from pinnbio.mlp.kernels.rules import MEAN_DECAY, SQUARE_DECAY

ROWS_AT_ONCE = 4  # in the forward pass, whose arrays have room for a multiple of this


class Layer(Struct):
    """A layer's size, and its places in a member's flat vector and among the rows' activations."""

    inputs: int
    outputs: int
    weights: int
    biases: int
    first_input: int
    first_output: int


class Network(Struct):
    """One member in training."""

    values: Singles  # its flat vector
    mean: Singles  # Adam's averages of the gradient and of its square
    square: Singles
    rows: int
    stride: int  # between two rows of the next two arrays
    activations: Singles  # the inputs, then each layer's outputs
    errors: Singles  # the loss's derivatives by the sums that gave those

    clipping: float  # the factor on this epoch's gradient
    weight_decay: float
    rate: float  # with the corrections for the averages' start at 0
    epsilon: float


@kernel
def _forward_block(network: Network, layer: Layer, row: int, column: int, kind: type[Sized]) -> None:
    stride = network.stride
    inputs = network.activations[row * stride + layer.first_input :]
    weights = network.values[layer.weights + column :]
    first = read_block(network.values[layer.biases + column :], kind)
    second = first
    third = first
    fourth = first
    for i in range(layer.inputs):
        block = read_block(weights[i * layer.outputs :], kind)
        first += inputs[i] * block
        second += inputs[stride + i] * block
        third += inputs[2 * stride + i] * block
        fourth += inputs[3 * stride + i] * block
    sums = network.activations[row * stride + layer.first_output + column :]
    write_block(sums, first)
    write_block(sums[stride:], second)
    write_block(sums[2 * stride :], third)
    write_block(sums[3 * stride :], fourth)


@kernel
def forward(network: Network, layer: Layer) -> None:
    """Write a layer's sums, from its inputs."""
    in_sixteens = layer.outputs - layer.outputs % 16
    for row in range(0, network.rows, ROWS_AT_ONCE):
        for column in range(0, in_sixteens, 16):
            _forward_block(network, layer, row, column, Sixteen)
        for column in range(in_sixteens, layer.outputs):
            _forward_block(network, layer, row, column, One)


@kernel
def activate(network: Network, layer: Layer) -> None:
    """Take the tanh of a layer's sums, by way of exp, which C's library computes far faster."""
    for row in range(network.rows):
        sums = network.activations[row * network.stride + layer.first_output :]
        for j in range(layer.outputs):
            sums[j] = 1.0 - 2.0 / (math.exp(2.0 * sums[j]) + 1.0)


@kernel
def backward(network: Network, layer: Layer) -> None:
    """Carry a layer's errors back to the sums of the layer before it."""
    for i in range(layer.inputs):
        weights = network.values[layer.weights + i * layer.outputs :]
        for row in range(network.rows):
            errors = network.errors[row * network.stride :]
            tanh = network.activations[row * network.stride + layer.first_input + i]
            by_tanh = long_dot(weights, errors[layer.first_output :], layer.outputs)
            errors[layer.first_input + i] = by_tanh * (1.0 - tanh * tanh)


@kernel
def squared_norm(network: Network, layer: Layer) -> float:
    """Return the sum of squares of a layer's gradient. A bias is a weight whose input is 1."""
    inputs = network.activations[layer.first_input :]
    errors = network.errors[layer.first_output :]
    squares = 0.0
    for row in range(network.rows):
        for other in range(row + 1):
            of_inputs = 1.0 + long_dot(inputs[row * network.stride :], inputs[other * network.stride :], layer.inputs)
            of_errors = long_dot(errors[row * network.stride :], errors[other * network.stride :], layer.outputs)
            squares += (1.0 if other == row else 2.0) * of_inputs * of_errors
    return squares


@kernel
def _step_blocks(
    network: Network, layer: Layer, place: int, inputs: Singles, first: int, end: int, size: int, kind: type[Sized]
) -> None:
    """Take Adam's step for some of the weights that begin at a place, given each row's clipped input to them."""
    for column in range(first, end, size):
        errors = network.errors[layer.first_output + column :]
        at = place + column
        values = read_block(network.values[at:], kind)
        gradient = network.weight_decay * values
        for row in range(network.rows):
            gradient += inputs[row] * read_block(errors[row * network.stride :], kind)
        mean = MEAN_DECAY * read_block(network.mean[at:], kind) + (1.0 - MEAN_DECAY) * gradient
        square = SQUARE_DECAY * read_block(network.square[at:], kind) + (1.0 - SQUARE_DECAY) * (gradient * gradient)
        write_block(network.mean[at:], mean)
        write_block(network.square[at:], square)
        write_block(network.values[at:], values - network.rate * (mean / (network.epsilon + square_roots(square))))


@kernel
def take_step(network: Network, layer: Layer, scratch: Singles) -> None:
    """Take Adam's step (Kingma and Ba, 2015) for a layer's weights and biases. `scratch` has a number for each row."""
    in_sixteens = layer.outputs - layer.outputs % 16
    for i in range(layer.inputs + 1):
        is_bias = i == layer.inputs
        for row in range(network.rows):
            value = 1.0 if is_bias else network.activations[row * network.stride + layer.first_input + i]
            scratch[row] = network.clipping * value
        place = layer.biases if is_bias else layer.weights + i * layer.outputs
        _step_blocks(network, layer, place, scratch, 0, in_sixteens, 16, Sixteen)
        _step_blocks(network, layer, place, scratch, in_sixteens, layer.outputs, 1, One)
