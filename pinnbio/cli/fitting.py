"""Jobs that fit: one alone, a sweep's as one batch, or one shard."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from pinnbio.checkpoints import Checkpoints
from pinnbio.cli.config import Config
from pinnbio.cli.saved import digest, identity
from pinnbio.report.findings import notes
from pinnbio.report.folder import write_inputs, write_results
from pinnbio.report.summary import describe_input, describe_result, wrapped
from pinnbio.result import Result
from pinnbio.run.planning import Plan
from pinnbio.run.record import CHECKPOINTS, FINISHED, RunRecord
from pinnbio.run.study import carry_out, do_share


@contextmanager
def progress(stages: int) -> Iterator[Callable[[str, float], None]]:
    shape = "{desc:7}{percentage:3.0f}%|{bar:30}| {elapsed}"
    with tqdm(total=stages, bar_format=shape, leave=False, disable=None) as bar:

        def advance(stage: str, share: float) -> None:
            if share:
                bar.set_description_str(stage, refresh=False)
                bar.update(min(share, stages - bar.n))

        yield advance


@contextmanager
def _resumable(folder: Path, name: str = CHECKPOINTS) -> Iterator[Checkpoints]:
    checkpoints = Checkpoints(folder / name)
    try:
        yield checkpoints
    except BaseException as error:
        checkpoints.flush()
        error.add_note(f"To go on: pinnbio resume='{folder}'")
        raise


@dataclass(frozen=True)
class Fit:
    plan: Plan
    config: Config
    record: RunRecord

    @contextmanager
    def claimed(self) -> Iterator[None]:
        problem = self.plan.problem
        with self.record.claimed(self.config.task, problem):
            write_inputs(self.record.folder, problem.model.spec, problem, self.config.saved())
            yield

    def write(self, result: Result) -> str:
        """Returns the summary."""
        write_results(self.record.folder, result, self.config.report)
        self.record.finish("complete" if result.has_answer else "no_answer", device=result.device, notes=notes(result))
        return describe_result(result)

    def alone(self) -> Result:
        print(wrapped(describe_input(self.plan.problem)), flush=True)
        with self.claimed(), _resumable(self.record.folder) as checkpoints:
            with progress(len(self.config.methods) + 1) as advance:
                result = next(carry_out([self.plan], advance, checkpoints))
            print(f"\n{self.write(result)}")
            checkpoints.clear()
        return result

    def share(self, shard: int) -> None:
        with self.claimed(), _resumable(self.record.folder) as checkpoints:
            with progress(len(self.config.methods) + 1) as advance:
                do_share(self.plan, (shard, self.config.shards), advance, checkpoints)
            checkpoints.flush()
            self.record.finish("shard_complete", device=self.plan.device)
        print(f"Shard {shard} of 0 to {self.config.shards - 1} is done.")


def together(fits: Sequence[Fit], headings: Sequence[str]) -> None:
    """Fit a sweep's jobs as one batch. Finished ones keep their places in it, so that the rest keep their numbers."""
    first, plans = fits[0], [fit.plan for fit in fits]
    print(f"\nFitting {len(fits)} jobs as one batch.", flush=True)
    with ExitStack() as stack:
        claims = [stack.enter_context(ExitStack()) for _ in fits]
        for fit, claim in zip(fits, claims, strict=True):
            if fit.record.status not in FINISHED:
                claim.enter_context(fit.claimed())
        name = f"{CHECKPOINTS}-{digest([identity(fit.record.folder) for fit in fits])}"
        checkpoints = stack.enter_context(_resumable(first.record.folder.parent, name))
        with progress(len(first.config.methods) + 1) as advance:
            for fit, claim, heading, result in zip(
                fits, claims, headings, carry_out(plans, advance, checkpoints), strict=True
            ):
                if fit.record.status not in FINISHED:
                    read, summary = wrapped(describe_input(fit.plan.problem)), fit.write(result)
                    tqdm.write(f"\n{heading}\n{read}\n\n{summary}\n\nResults: {fit.record.folder}")
                claim.close()
        checkpoints.clear()
