"""What an observable's noise asks of its values: counts, shares of trials, positive numbers and stated SDs."""

import numpy as np
import pandas as pd

from pinnbio.data.keys import complete
from pinnbio.data.subcolumns import Subcolumns, standard_errors
from pinnbio.data.table import Table
from pinnbio.errors import InputError
from pinnbio.model.entries import COUNTS, ObservableSpec
from pinnbio.shapes import Flags, Floats

# Noise on a log scale cannot explain a 0. Leaving out a few does little harm, but zeros are the lowest values of the
# late samples, and without many of them a decay looks slower than it is.
_FEW_ZEROS = 2
_SHARE_OF_ZEROS = 0.1


def _trials(table: Table, name: str, observable: ObservableSpec, lines: pd.Index) -> Floats:
    if isinstance(observable.trials, int):
        return np.full(len(lines), float(observable.trials))
    column = table.column(str(observable.trials), f"model.observables.{name}.trials")
    trials = complete(table, column, lines, table.numbers(column, lines))
    wrong = lines[(trials < 1) | (trials % 1 != 0)]
    if len(wrong):
        raise InputError(f"{table.where(wrong[0])}: '{observable.trials}' must be a whole number above 0. Correct it.")
    return trials


def as_shares(table: Table, name: str, observable: ObservableSpec, cells: pd.DataFrame) -> pd.DataFrame:
    """Return counts of successes as shares of their trials, which is what the model's chance is compared with."""
    trials = _trials(table, name, observable, cells.index)
    successes = cells["value"]
    wrong = cells.index[(successes < 0) | (successes > trials) | (successes % 1 != 0) | (cells["censoring"] != 0)]
    if len(wrong):
        raise InputError(
            f"{table.where(wrong[0])}: '{name}' counts successes, and must be a whole number from 0 to its trials. "
            "Correct it. A share or a percentage must be given as the count behind it."
        )
    return cells.assign(value=successes / trials)


def stated_sd(table: Table, name: str, observable: ObservableSpec, lines: pd.Index) -> Floats:
    """Return an observable's SDs in these lines, or NaN if the model file states none. Trials give a scale too."""
    if observable.trials:
        return _trials(table, name, observable, lines) ** -0.5
    if isinstance(observable.sd, float):
        return np.full(len(lines), observable.sd)
    if observable.sd is None or observable.sd == "pooled":
        return np.full(len(lines), np.nan)
    column = table.column(observable.sd, f"model.observables.{name}.sd")
    sd = complete(table, column, lines, table.numbers(column, lines))
    if (sd <= 0).any():
        raise InputError(f"{table.where(lines[sd <= 0][0])}: '{observable.sd}' must be above 0. Correct it.")
    return sd


def refuse_negative_counts(table: Table, name: str, cells: pd.DataFrame) -> None:
    negative = cells.index[(cells["value"] < 0) | ((cells["value"] == 0) & (cells["censoring"] < 0))]
    if len(negative):
        raise InputError(f"{table.where(negative[0])}: '{name}' is a count, and cannot be below 0. Correct it.")


def refuse_many_zeros(table: Table, name: str, observable: ObservableSpec, is_zero: Flags, is_early: Flags) -> None:
    """Refuse values on a log scale if so many are 0 or less that leaving them out would bias the fit.

    A 0 that `is_early` is a sample from before the dose. It says nothing about the parameters, and does not count.
    """
    allowed = max(_FEW_ZEROS, _SHARE_OF_ZEROS * len(is_zero))
    are_many = np.count_nonzero(is_zero & ~is_early) > allowed and not table.options.first_rules
    if are_many or is_zero.all():
        raise InputError(
            f"{table.origin}: {is_zero.sum()} of the {len(is_zero)} values of '{name}' are 0 or less, which "
            f"{observable.noise} noise cannot explain, and leaving them out would bias the fit. If they are below a "
            "detection limit, write each as <limit, as in <0.5. If they are counts, use 'noise: poisson' or "
            "'noise: negative_binomial'."
        )


def sd_of_means(
    table: Table, name: str, observable: ObservableSpec, columns: Subcolumns, cells: pd.DataFrame
) -> Floats:
    """Return the SD of each mean on the noise's scale, from the sub-columns of its SD and its count."""
    if observable.sd is not None or observable.sd_formula or observable.trials or observable.noise in COUNTS:
        raise InputError(
            f"The SD of '{name}' is given twice: by the model file, and by table.subcolumns=mean_sd_n. "
            "Remove it from the model file, or give table.subcolumns=ignore."
        )
    error = standard_errors(table, columns, cells.index)
    return np.asarray(error / cells["value"]) if observable.logged else error
