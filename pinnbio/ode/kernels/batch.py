"""The solver's entry points: the outputs for many sets of parameters, and the times of an experiment's jumps."""

from pinnbio.compiled.library import entry_point
from pinnbio.compiled.structs import Indices, Matrix, Struct, Structs, Vector, as_matrix
from pinnbio.compiled.workspace import Workspace, is_full, take_struct
from pinnbio.ode.kernels import records, status
from pinnbio.ode.kernels.experiment import begin, bind, report, set_up, solve
from pinnbio.ode.kernels.structs import Schedule, Solver, System


class Solves(Struct):
    """Each row is one set of parameters, at which every experiment of its schedule is solved."""

    system: System
    schedules: Structs[Schedule]
    schedule_of_row: Indices
    tolerance: float
    values: Matrix
    slopes: Matrix
    results: Matrix  # [rows, samples * outputs * stride], all 0 at first
    failures: Matrix
    steps: Indices


@entry_point
def solve_rows(job: Solves, workspace: Workspace, first_row: int, end_row: int) -> None:
    solver = take_struct(workspace, Solver)
    start = workspace.used
    for row in range(first_row, end_row):
        schedule = job.schedules[job.schedule_of_row[row]]
        workspace.used = start
        set_up(solver, workspace, job.system, schedule)
        if is_full(workspace):
            return
        solver.tolerance = job.tolerance
        sample_width = job.system.output_count * job.system.stride
        job.steps[row] = 0
        for experiment in range(schedule.experiments):
            first = schedule.first_sample[experiment]
            results = as_matrix(job.results[row][first * sample_width :], sample_width)
            bind(solver, experiment, job.values[row], job.slopes[row])
            solve(solver, first, schedule.first_sample[experiment + 1], results, status.MOST_STEPS)
            report(solver, job.failures[row])
            job.steps[row] += solver.steps
            if solver.status == status.INTERRUPTED:
                return
            if solver.status != status.OK:
                break
        workspace.row = row + 1


class Timings(Struct):
    """Each row is one experiment of the schedule. Its records get their first times, periods and counts."""

    system: System
    schedule: Schedule
    values: Vector
    ends: Vector  # up to which each experiment's jumps are counted against the limit
    timings: Matrix  # [records, 3]
    failures: Matrix


@entry_point
def time_rows(job: Timings, workspace: Workspace, first_row: int, end_row: int) -> None:
    solver = take_struct(workspace, Solver)
    set_up(solver, workspace, job.system, job.schedule)
    if is_full(workspace):
        return
    for experiment in range(first_row, end_row):
        bind(solver, experiment, job.values, job.values)
        begin(solver, job.ends[experiment])
        report(solver, job.failures[experiment])
        for record in range(records.record_count(solver)):
            timing = job.timings[solver.first_record + record]
            timing[0] = solver.first_due[record]
            timing[1] = solver.period[record]
            timing[2] = solver.end_repeat[record]
    workspace.row = end_row
