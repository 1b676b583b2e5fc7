"""Words for the codes that the tables hold, such as `no_path`. The files keep the codes, for programs to read."""

import pandas as pd

# By the column in which they stand. Any other code is shown with spaces in place of its underscores.
WORDS = {
    "verdict": {
        "identified": "determined",
        "one_sided": "one limit only",
        "not_identifiable": "not determined",
        "unfinished": "limit not found",
        "flagged": "failed",
        "too_few_points": "too few measurements",
    },
    "note": {
        "no_path": "affects no measurement",
        "on_bound": "on a bound",
        "from_prior": "mostly from its prior",
        "from_smoothing": "set by the smoothing",
        "no_change": "nothing changed",
        "no_variation": "no variation found",
        "full_correlation": "at its extreme",
    },
    "test": {"pattern": "no systematic pattern", "size": "no larger than the noise", "outlier": "no outlier"},
    "noise": {"loglaplace": "log-Laplace", "laplace": "Laplace", "poisson": "Poisson"},
    "method": {
        "pinn": "physics-informed network (pinn)",
        "paper": "the paper's network (paper)",
        "nls": "multi-start least squares (nls)",
        "de": "differential evolution (de)",
        "nn": "network without the ODE (nn)",
        "profile": "a better fit from the profiles",
        "evaluate": "the model file's values",
        "mean": "mean of the other levels",
        "interpolation": "line between neighbouring times",
    },
}

# The page's headers for the tables' columns. Any other column keeps its name.
HEADERS = {
    "se": "standard error",
    "low": "lower limit",
    "high": "upper limit",
    "r2": "R²",
    "rmse": "RMS error",
    "test_rmse": "RMS error, held out",
    "nll": "negative log-likelihood",
    "ode_mismatch": "gap to a second solver",
    "accepted": "starts accepted",
    "n": "measurements",
    "k": "parameters",
    "aicc": "AICc",
    "bic": "BIC",
    "delta_aicc": "AICc above the best",
    "held_out_error": "held-out error",
    "held_out_nll": "negative log-likelihood, held out",
    "groups_won": "best in groups",
}


def word(column: str, code: str) -> str:
    """Return the words for a code in one of the columns of `WORDS`."""
    return WORDS[column].get(code, code.replace("_", " "))


def in_words(table: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """Return the table with words in place of the codes in these columns."""
    return table.assign(**{column: [word(column, code) for code in table[column]] for column in columns})


def with_headers(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table with its columns named for a reader."""
    return table.rename(columns=HEADERS)
