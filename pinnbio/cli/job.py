"""One job of a command: from its config to its folder and its lines in the terminal."""

from pathlib import Path

from tqdm import tqdm

from pinnbio.cli.config import Config
from pinnbio.report.record import RunRecord


def run_job(config: Config, folder: Path) -> bool:
    """Whether the job has an answer. Imports wait until the checks before them have passed."""
    record = RunRecord(folder)
    problem = config.problem()

    from pinnbio.analysis.lodo import Folds
    from pinnbio.device import choose_device
    from pinnbio.report.folder import write_inputs, write_results
    from pinnbio.report.summary import describe_input, describe_result
    from pinnbio.study import fit

    choose_device(config.device), Folds(problem, config.lodo or None)
    print(describe_input(problem, config.is_simulated), flush=True)
    with record.claimed(problem.table.content, config.is_simulated):
        write_inputs(folder, problem, config)
        shape = "{desc:6}{percentage:3.0f}%|{bar:30}| {elapsed}"
        with tqdm(total=len(config.methods), bar_format=shape, leave=False, disable=None) as bar:

            def progress(method: str, share: float) -> None:
                bar.set_description_str(method, refresh=False)
                bar.update(min(share, bar.total - bar.n))

            result = fit(problem, config, progress)
        write_results(folder, result, config.report, config.is_simulated)
        record.finish("complete" if result.answer else "no_answer", device=result.device, notes=result.notes)
    print(f"\n{describe_result(result)}\n\nResults: {folder}", flush=True)
    return result.answer is not None
