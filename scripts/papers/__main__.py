"""`python -m scripts.papers PAPER [--quick] [--out FOLDER] [--data TABLE]`."""

import argparse
import hashlib
import os
import sys
from importlib import import_module
from pathlib import Path

from pinnbio.errors import InputError
from pinnbio.schema import read_bytes
from scripts.papers.runner import run_experiments


def main() -> None:
    parser = argparse.ArgumentParser(description="Reproduce one paper.")
    parser.add_argument("paper", choices=["renin", "ode_pinn", "amino_acids"])
    parser.add_argument("--quick", action="store_true", help="cut every experiment short; the numbers mean nothing")
    parser.add_argument("--out", type=Path, help="default: outputs/paper, or outputs/paper-quick")
    parser.add_argument("--data", type=Path, help="measurements in place of the simulated pigs")
    given = parser.parse_args()
    # Another table gets another folder, so that finished runs on the first are not taken for its own.
    table = f"-{hashlib.sha256(read_bytes(given.data)).hexdigest()[:8]}" if given.data else ""
    out = (given.out or Path("outputs", "paper-quick" if given.quick else "paper")) / (given.paper + table)
    humans = Path(os.environ.get("PINNBIO_REFERENCE_DATA", ""), "data", "aa_supro.csv")
    values = {
        "out": out,
        "pigs": given.data or out / "simulate" / "data.csv",
        "animals": None if given.data else 2 if given.quick else 8,
        "humans": humans if humans.is_file() else None,
        "participants": ",".join(map(str, range(1, 3 if given.quick else 13))),
    }
    run_experiments(given.paper, out, values, given.quick)
    print(import_module(f"scripts.papers.{given.paper}").judge(out).write(out, given.quick))


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit("\nInterrupted. The same command goes on from here.")
