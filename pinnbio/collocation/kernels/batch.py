"""The entry points of the default network's training."""

import math

from pinnbio.collocation.kernels.algebra import TILE_COLUMNS, TILE_ROWS, factorise, solve_factorised
from pinnbio.collocation.kernels.levenberg import NO_STEP, linearise, take_step
from pinnbio.collocation.kernels.normal import ENDS
from pinnbio.collocation.kernels.structs import TERM_COUNT, Member, Systems, Training
from pinnbio.collocation.kernels.systems import Pair, write_matrix
from pinnbio.compiled.library import entry_point
from pinnbio.compiled.structs import as_matrix, kernel
from pinnbio.compiled.workspace import CACHE_LINE, Workspace, fill, is_full, take, take_matrix, take_struct


@kernel
def _set_up(member: Member, training: Training, workspace: Workspace) -> None:
    code = training.code
    points = training.neurons.points
    count = training.coordinates
    weight_count = training.segments * code.states * training.neurons.width
    curve_rows = training.factor_count - ENDS - points
    member.training = training
    member.term_weights = take(workspace, TERM_COUNT)
    member.curves = take_matrix(workspace, curve_rows, code.states)
    member.last_state = take(workspace, code.states)
    member.arguments = take(workspace, code.states + code.conditions + code.start_flags)
    member.numbers = take(workspace, code.numbers)
    member.chain = take(workspace, code.states + code.slots)
    member.entries = take(workspace, code.most_entries)
    member.defects = take_matrix(workspace, points, code.states)
    member.pulls = take_matrix(workspace, ENDS + curve_rows, (code.slots + 1) * code.states)
    member.projection = take_matrix(workspace, code.states, training.neurons.width)
    member.schur = take_matrix(workspace, count + 1, count)
    member.q_step = take(workspace, count)
    member.weight_step = take(workspace, weight_count)
    member.tried_q = take(workspace, count)
    member.tried_weights = take(workspace, weight_count)
    member.tried_losses = take_matrix(workspace, NO_STEP, TERM_COUNT)
    member.panel = take(workspace, count * TILE_ROWS)


@entry_point
def advance_networks(training: Training, workspace: Workspace, first_row: int, end_row: int) -> None:
    """Take each member's step, if it has normal equations, which must be solved, and write those for its next."""
    member = take_struct(workspace, Member)
    _set_up(member, training, workspace)
    if is_full(workspace):
        return
    for row in range(first_row, end_row):
        member.row = row
        member.tables = training.tables[row]
        if training.is_running[row]:
            take_step(member)
        training.is_running[row] = training.spent[row] < training.levels
        if training.is_running[row]:
            linearise(member)
    workspace.row = end_row


@entry_point
def solve_systems(systems: Systems, workspace: Workspace, first_row: int, end_row: int) -> None:
    """Solve each system that is wanted. Its solutions are NaN if its matrix is not positive definite."""
    size = systems.states * systems.neurons.width
    most_points = max(systems.neurons.points, systems.times)
    pair = take_struct(workspace, Pair)
    pair.width = systems.neurons.width
    pair.stride = size + CACHE_LINE  # rows that are a power of 2 apart would compete for the same lines of the cache
    pair.strip = take_matrix(workspace, most_points, TILE_COLUMNS)
    memory = take(workspace, size * pair.stride)
    panel = take(workspace, size * TILE_ROWS)
    zeros = take(workspace, most_points)
    if is_full(workspace):
        return
    fill(zeros, most_points, 0.0)
    for row in range(first_row, end_row):
        if not systems.is_wanted[row]:
            continue
        write_matrix(systems, row, memory, pair, zeros)
        solutions = systems.solutions[row]
        if factorise(memory, pair.stride, size, panel):
            factor = as_matrix(memory, pair.stride)
            solve_factorised(factor, as_matrix(solutions, size), systems.right_sides, size)
        else:
            fill(solutions, systems.right_sides * size, math.nan)
    workspace.row = end_row
