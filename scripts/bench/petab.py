"""Published PEtab problems."""

from pathlib import Path

from scripts.bench.problems import reference_file

PROBLEMS = (
    "Bertozzi",
    "Boehm",
    "Brannmark",
    "Bruno",
    "Crauste",
    "Elowitz",
    "Fujita",
    "Liu",
    "Perelson",
    "Rahman",
    "Sneyd",
    "Zheng",
)
# At the nominal values, as AMICI's tests record them.
LIKELIHOODS = {
    "Boehm": 138.2220,
    "Brannmark": 141.8891,
    "Bruno": -46.6882,
    "Crauste": 190.9652,
    "Elowitz": -63.2028,
    "Fujita": -53.0838,
    "Sneyd": -319.7918,
    "Zheng": -278.3335,
}


def problem_file(name: str) -> Path:
    return next(reference_file("benchmark", "petab").glob(f"{name}_*/*.yaml"))
