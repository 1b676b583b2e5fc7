"""Refusing a typed setting that the run would not read, since the user would believe that it had an effect."""

from collections.abc import Callable, Mapping, Sequence

from pinnbio.errors import InputError, suggest

# Each key that the user typed, with its values across a sweep.
Typed = Mapping[str, Sequence[str]]

FITTING_TASKS = {"fit", "compare", "predict", "design"}

# The methods that read the settings under a key. Every method reads the keys that are not listed.
METHODS_READING = {
    "loss": {"paper"},
    "paper": {"paper"},
    "nn": {"nn"},
    "pinn": {"pinn"},
    "de": {"de"},
    "seeds.count": {"pinn", "paper", "nls", "nn"},
    "seeds.spread": {"pinn", "paper", "nls", "de"},
    "seeds.widen": {"pinn", "nls"},
    "seeds.patience": {"pinn", "nls"},
    "seeds.agreement": {"pinn", "nls"},
    "seeds.effort": {"pinn", "nls"},
}

# The tasks that read the settings under a key. Every task reads the keys that are not listed.
TASKS_READING = {
    "sensitivity": {"sensitivity"},
    "predict": {"predict"},
    "design": {"design"},
    "models": {"compare"},
    "shards": {"fit"},
    "shard": {"fit"},
    "run": {"predict", "design", "simulate"},
    "baselines": FITTING_TASKS,
    "lodo": FITTING_TASKS,
    "holdout": FITTING_TASKS,
    "intervals": FITTING_TASKS,
    "draws": FITTING_TASKS,
    "posterior": FITTING_TASKS,
    "seeds.scan": FITTING_TASKS,
    "nn": FITTING_TASKS,
    "pinn": FITTING_TASKS,
    "de": FITTING_TASKS,
    "starts": FITTING_TASKS | {"evaluate"},
    "until": FITTING_TASKS | {"evaluate"},
    "each": FITTING_TASKS | {"evaluate"},
    "method": FITTING_TASKS | {"solve"},
    "loss": FITTING_TASKS | {"solve"},
    "paper": FITTING_TASKS | {"solve"},
    "simulate.noise": FITTING_TASKS | {"simulate"},
    "simulate.sd": FITTING_TASKS | {"simulate"},
    "simulate.groups": FITTING_TASKS | {"simulate"},
    "simulate.subjects": FITTING_TASKS | {"simulate"},
    "simulate.variation": FITTING_TASKS | {"simulate"},
    "simulate.truth": FITTING_TASKS | {"evaluate", "simulate", "solve"},
}

# What may be typed beside run=FOLDER. Every other setting is the finished run's own.
READ_WITH_RUN = ("task", "run", "predict", "design", "simulate", "data", "report", "figures", "experiment", "hydra")
READING_NEW_TABLE = ("columns", "table")  # These may be typed too if data= names a further table.

# The sections of a model file whose entries the user names.
_NAMED_SECTIONS = ("states", "functions", "parameters", "constants", "definitions", "observables", "summaries", "gates")


def changes_nothing(key: str, reason: str) -> InputError:
    """Return the error for a typed key that has no effect. The reason ends with the remedy."""
    return InputError(f"'{key}' would change nothing: {reason}")


def refuse_without_reader(key: str, chooser: str, readers: Mapping[str, set[str]], chosen: set[str]) -> None:
    """Refuse a key that none of the chosen tasks or methods reads. `chooser` is "task" or "method"."""
    for section, section_readers in readers.items():
        is_in_section = key == section or key.startswith(f"{section}.")
        if is_in_section and section_readers.isdisjoint(chosen):
            needed = " or ".join(sorted(section_readers))
            used = ", ".join(sorted(chosen))
            raise changes_nothing(
                key, f"only {chooser}={needed} reads it, and this run uses {used}. Choose that {chooser}, or drop it."
            )


def refuse_beside_run(key: str, task: str, has_table: bool) -> None:
    """Refuse a key that a finished run, named by run=FOLDER, has settled already."""
    section = key.split(".")[0].split("/")[0]
    if has_table and section in READING_NEW_TABLE:
        return
    if section not in READ_WITH_RUN or (key == "data" and task == "design"):
        raise changes_nothing(key, "run= brings its own model and settings. Drop it.")


def refuse_new_entry(key: str, entries_under: Callable[[str], list[str]]) -> None:
    """Refuse a mistyped name in the model, which would add an unused entry and leave the intended one as it was."""
    parts = key.split(".")
    if len(parts) < 3 or parts[0] != "model" or parts[1] not in _NAMED_SECTIONS:
        return
    section, name = parts[1:3]
    known = entries_under(section)
    if name not in known:
        raise InputError(
            f"{key}: the model has no '{name}' under {section}. {suggest(name, known)} "
            f"To add an entry, write +{key}=..."
        )
