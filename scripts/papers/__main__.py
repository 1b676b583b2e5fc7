"""`python -m scripts.papers PAPER [--quick] [--out FOLDER] [--data TABLE]`."""

import argparse
import hashlib
import os
import sys
from importlib import import_module
from pathlib import Path

from pinnbio.errors import InputError
from pinnbio.user_files import read_bytes
from scripts.papers.runner import run_experiments

ANIMALS = 8  # simulated pigs
PARTICIPANTS = 12  # in the table of people
QUICK_SUBJECTS = 2  # of either kind in a shortened run: the fewest that a paired test takes


def _folder(paper: str, out: Path | None, data: Path | None, quick: bool) -> Path:
    """Return the folder for a paper's results.

    Another table gets another folder, so that finished runs on the first are not taken for its own.
    """
    root = out or Path("outputs", "paper-quick" if quick else "paper")
    if data is None:
        return root / paper
    digest = hashlib.sha256(read_bytes(data)).hexdigest()
    return root / f"{paper}-{digest[:8]}"


def _placeholders(folder: Path, data: Path | None, quick: bool) -> dict[str, object]:
    """Return the values for the fields in the lists of commands. A command with a field of None is left out."""
    humans = Path(os.environ.get("PINNBIO_REFERENCE_DATA", ""), "data", "aa_supro.csv")
    animals = QUICK_SUBJECTS if quick else ANIMALS
    participants = QUICK_SUBJECTS if quick else PARTICIPANTS
    return {
        "out": folder,
        "pigs": data or folder / "simulate" / "data.csv",
        "animals": None if data else animals,
        "humans": humans if humans.is_file() else None,
        "participants": ",".join(str(number) for number in range(1, participants + 1)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Reproduce one paper.")
    parser.add_argument("paper", choices=["renin", "ode_pinn", "amino_acids"])
    parser.add_argument("--quick", action="store_true", help="cut every experiment short; the numbers mean nothing")
    parser.add_argument("--out", type=Path, help="default: outputs/paper, or outputs/paper-quick")
    parser.add_argument("--data", type=Path, help="measurements in place of the simulated pigs")
    given = parser.parse_args()

    folder = _folder(given.paper, given.out, given.data, given.quick)
    run_experiments(given.paper, folder, _placeholders(folder, given.data, given.quick), given.quick)
    claims = import_module(f"scripts.papers.{given.paper}").judge(folder)
    print(claims.write(folder, given.quick))


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit("\nInterrupted. The same command goes on from here.")
