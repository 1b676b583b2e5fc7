"""Trains each MLP from its first epoch to its last, so that its weights stay in the processor's cache."""

import math

from pinnbio.compiled.library import entry_point
from pinnbio.compiled.structs import Indices, Matrix, Singles, Struct, Structs, Vector, as_singles, kernel
from pinnbio.compiled.workspace import Workspace, fill, is_full, larger, must_stop, smaller, take, take_struct
from pinnbio.mlp.kernels import layers, rules
from pinnbio.mlp.kernels.layers import ROWS_AT_ONCE, Layer, Network


class Table(Struct):
    """One member's measurements [R]. A prediction is `offset + scale * output`."""

    rows: int
    inputs: Matrix  # [R, inputs]
    observable: Indices
    offset: Vector
    scale: Vector
    measured: Vector
    weight: Vector


class Regressions(Struct):
    """The training of a batch, with a row for each member."""

    layers: Structs[Layer]
    layer_count: int
    length: int  # of a flat vector
    stride: int  # the room for one row's inputs and all its layers' outputs
    is_softplus: bool  # whether the outputs are kept positive
    most_epochs: int
    learning_rate: float
    weight_decay: float
    clip: float
    halve_after: int
    stalled_after: int

    tables: Structs[Table]
    flat: Singles  # [B, length] which training changes
    losses: Matrix  # [B, most_epochs]
    epochs: Indices
    endings: Indices


@kernel
def _take_zeros(workspace: Workspace, count: int) -> Singles:
    """Take float32 numbers, which are 0 unless the workspace is full."""
    doubles = (count + 1) // 2
    memory = take(workspace, doubles)
    if not is_full(workspace):
        fill(memory, doubles, 0.0)
    return as_singles(memory)


@kernel
def _loss(job: Regressions, table: Table, network: Network) -> float:
    """Pass the rows forward, return the loss, and write its derivatives by the last layer's sums."""
    for depth in range(job.layer_count):
        layers.forward(network, job.layers[depth])
        if depth + 1 < job.layer_count:
            layers.activate(network, job.layers[depth])
    loss = 0.0
    for row in range(table.rows):
        place = row * job.stride + job.layers[job.layer_count - 1].first_output + table.observable[row]
        output = 1.0 * network.activations[place]
        slope = 1.0
        if job.is_softplus:
            slope = 1.0 / (1.0 + math.exp(-output))
            output = larger(output, 0.0) + math.log1p(math.exp(-abs(output)))
        residual = table.weight[row] * (table.offset[row] + table.scale[row] * output - table.measured[row])
        network.errors[place] = 2.0 * residual * table.weight[row] * table.scale[row] * slope
        loss += residual * residual
    return loss


@kernel
def _descend(job: Regressions, network: Network, rate: float, number: int, scratch: Singles) -> None:
    """Pass the errors back, and take Adam's step of this number, counted from 1."""
    squares = 0.0
    for depth in range(job.layer_count - 1, -1, -1):
        squares += layers.squared_norm(network, job.layers[depth])
        if depth:
            layers.backward(network, job.layers[depth])
    # Rounding may take the sum below 0 where the rows' gradients cancel.
    network.clipping = smaller(job.clip / (math.sqrt(larger(squares, 0.0)) + rules.NORM_EPSILON), 1.0)
    root_correction = math.sqrt(1.0 - math.pow(rules.SQUARE_DECAY, 1.0 * number))
    network.rate = rate * root_correction / (1.0 - math.pow(rules.MEAN_DECAY, 1.0 * number))
    network.epsilon = rules.EPSILON * root_correction
    for depth in range(job.layer_count):
        layers.take_step(network, job.layers[depth], scratch)


@kernel
def _train(job: Regressions, member: int, network: Network, scratch: Singles, workspace: Workspace) -> int:
    """Train one member by the rules of `Monitor`, and return its ending."""
    rate = job.learning_rate
    least_loss = math.inf
    stalled = 0
    on_plateau = 0
    for epoch in range(job.most_epochs):
        loss = _loss(job, job.tables[member], network)
        job.losses[member, epoch] = loss
        job.epochs[member] = epoch + 1
        if not math.isfinite(loss):
            return rules.DIVERGED
        stalled += 1
        on_plateau += 1
        if loss < least_loss * (1.0 - rules.REAL_GAIN):
            least_loss = loss
            stalled = 0
            on_plateau = 0
        if stalled >= job.stalled_after or must_stop(workspace):
            return rules.STALLED
        if on_plateau > job.halve_after:
            rate = larger(rate / 2, rules.LEAST_RATE)
            on_plateau = 0
        _descend(job, network, rate, epoch + 1, scratch)
    return rules.COMPLETED


@entry_point
def train_regressions(job: Regressions, workspace: Workspace, first_row: int, end_row: int) -> None:
    network = take_struct(workspace, Network)
    start = workspace.used
    for member in range(first_row, end_row):
        table = job.tables[member]
        workspace.used = start
        network.rows = table.rows
        network.stride = job.stride
        network.weight_decay = job.weight_decay
        network.values = _take_zeros(workspace, job.length)
        network.mean = _take_zeros(workspace, job.length)
        network.square = _take_zeros(workspace, job.length)
        network.activations = _take_zeros(workspace, (table.rows + ROWS_AT_ONCE) * job.stride)
        network.errors = _take_zeros(workspace, table.rows * job.stride)
        scratch = _take_zeros(workspace, table.rows)
        if is_full(workspace):
            return
        for row in range(table.rows):
            for i in range(job.layers[0].inputs):
                network.activations[row * job.stride + i] = table.inputs[row, i]
        # The copy in the workspace is aligned with the lines of the cache.
        for i in range(job.length):
            network.values[i] = job.flat[member * job.length + i]
        job.endings[member] = _train(job, member, network, scratch, workspace)
        if must_stop(workspace):
            return
        for i in range(job.length):
            job.flat[member * job.length + i] = network.values[i]
        workspace.row = member + 1
