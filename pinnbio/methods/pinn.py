"""The default method: networks find the basins that shooting misses, and a descent through the solver finds each floor.

Shooting costs a tenth of a network or less. So by default every member shoots first, and networks are trained only if
that leaves the best fit in doubt. With `pinn.networks=always` the networks come first, and shooting last.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pinnbio.collocation.attempts import USUAL_WIDTH, attempt, stages_of
from pinnbio.device import CPU, Device, choose_device
from pinnbio.methods.tries import Tries, unsettled
from pinnbio.optimize.member import Advance, Member, Run
from pinnbio.optimize.search import CHUNK, Chunk, is_heavy, search, shoot_once
from pinnbio.optimize.shooting import shoot
from pinnbio.optimize.starts import Start
from pinnbio.problem.problem import Problem
from pinnbio.settings import PinnSettings

# A network's cost grows with the cube of its output weights in one experiment. Past this many it costs more than
# hundreds of descents, and is trained only on request.
MOST_AFFORDABLE_WEIGHTS = 512
MOST_AFFORDABLE_BYTES = 12 * 2**20  # of one network, which then takes about a second, as with many subjects' doses


def _may_train(start: Start, run: Run) -> bool:
    """Tell whether a member may have networks. A temporary prior or an earlier optimum takes their place."""
    problem = start.problem
    states = len(problem.model.search.states)
    if start.route != "start" or not problem.model.states:
        return False
    if run.settings.pinn.networks == "always":
        return True
    # A large model gets networks for a first few members. Where they help at all, most of them do.
    is_one_of_many = is_heavy(problem) and start.seed - run.of(problem).seeds.first >= CHUNK
    return states * USUAL_WIDTH <= MOST_AFFORDABLE_WEIGHTS and not is_one_of_many


def _shoot_from_starts(chunks: Sequence[Sequence[Tries]]) -> None:
    chunks = [chunk for chunk in chunks if chunk]
    for chunk, members in zip(chunks, shoot([[tries.start for tries in chunk] for chunk in chunks]), strict=True):
        for tries, member in zip(chunk, members, strict=True):
            tries.members.append(member)


def _train_once(
    chunks: Sequence[Sequence[Tries]], pending: Sequence[Tries], settings: PinnSettings, device: Device
) -> list[Sequence[Tries]]:
    """Train and refine one more network for each pending member that has one left. Return those members' chunks."""
    new = [tries for tries in pending if tries.stage is None]
    for tries, stage in zip(new, stages_of([tries.start for tries in new]), strict=True):
        tries.stage = stage
    widths = {tries.stage: tries.next_width(settings.widths) for tries in pending}
    most_bytes = np.inf if settings.networks == "always" else MOST_AFFORDABLE_BYTES
    trained = {stage: width for stage, width in widths.items() if stage and width and stage.memory(width) <= most_bytes}
    attempt(trained, settings.steps, device)
    chunks = [chunk for chunk in chunks if any(tries.stage in trained for tries in chunk)]
    refining = [[tries for tries in chunk if tries.stage in trained] for chunk in chunks]
    starts = []
    for chunk, own in zip(chunks, refining, strict=True):
        best = min(chunk[0].start.best, *(tries.value for tries in chunk))
        networks = [(tries.start, tries.stage.attempts[-1]) for tries in own if tries.stage]
        starts.append([replace(start, q=network.q, best=best, route="network") for start, network in networks])
    for own, members in zip(refining, shoot(starts), strict=True):
        for tries, member in zip(own, members, strict=True):
            tries.add_refined_network(member)
    return chunks


def _fit_chunks(starts: Sequence[Chunk], run: Run, advance: Advance) -> list[list[Member]]:
    settings = run.settings.pinn
    if settings.networks == "always":
        chunks = [[Tries(start) for start in chunk] for chunk in starts]
        _shoot_from_starts([[tries for tries in chunk if not _may_train(tries.start, run)] for chunk in chunks])
    else:
        shot = zip(starts, shoot_once(starts, run), strict=True)
        chunks = [[Tries(start, [member]) for start, member in zip(*pair, strict=True)] for pair in shot]
    advance(0.5)

    def waiting(chunk: Sequence[Tries]) -> list[Tries]:
        untried = [tries for tries in chunk if not tries.members]
        if untried:
            return untried
        in_doubt = unsettled(chunk, is_sparing=settings.networks != "always")
        return [tries for tries in in_doubt if _may_train(tries.start, run)]

    active: Sequence[Sequence[Tries]] = chunks
    device = choose_device(run.settings.device)
    while active:
        active = _train_once(active, [tries for chunk in active for tries in waiting(chunk)], settings, device)
        device = CPU  # later networks are few
    if settings.networks == "always":
        _shoot_from_starts([waiting(chunk) for chunk in chunks])
    advance(0.5)
    return [[tries.outcome() for tries in chunk] for chunk in chunks]


def fit(problems: Sequence[Problem], run: Run) -> list[Member]:
    return search(_fit_chunks, problems, run)
