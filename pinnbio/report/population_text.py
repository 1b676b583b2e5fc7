"""What to say of a population fit, in the terminal and on the page."""

import numpy as np
import pandas as pd

from pinnbio.errors import listed
from pinnbio.model.random_effects import SpreadSpec
from pinnbio.population.effects import RandomEffect, random_effects
from pinnbio.result import Result

LIKELIHOODS = {"exact": "the exact marginal likelihood", "focei": "the FOCEi approximation to the likelihood"}
FIT_NAME = "population fit"  # in place of the method's name, which only says how its starts are sought
LOW_SHRINKAGE = 0.3  # up to which a subject's own data outweigh the population's
LARGEST_SD = 10.0  # of a logarithm, which keeps its coefficient of variation from overflowing
MOST_EFFECTS = 8  # in one sentence


def with_fit_named(result: Result, table: pd.DataFrame) -> pd.DataFrame:
    """Return a table whose first column names methods, with a population's fit called that."""
    if not result.problem.layout.is_population or result.settings.method == "evaluate":
        return table
    named = table.copy()
    named.iloc[:, 0] = table.iloc[:, 0].replace(result.settings.method, FIT_NAME)
    return named


def shrinkage_cells(parameters: pd.DataFrame) -> list[str]:
    """Return the shrinkage in each row of parameters.csv as a percentage, or nothing if the row has none."""
    shares = parameters["shrinkage"].where(parameters["note"] != "no_variation")
    return ["" if np.isnan(share) else f"{max(share, 0):.0%}" for share in shares]


def _variation(result: Result, estimates: pd.DataFrame) -> list[str]:
    """Say by how much each parameter varies between subjects."""
    model = result.problem.model
    phrases: dict[str, list[str]] = {}
    carried = [RandomEffect(one.slot, SpreadSpec(), one.column) for one in model.carried]
    for effect in [*random_effects(model), *carried]:
        if effect.name not in estimates.index:
            continue
        row = estimates.loc[effect.name]
        law = model.slots[effect.slot].law
        amount = f"an SD of {row['estimate']:.3g} {row['unit']}".rstrip()
        if law == "lognormal":  # The coefficient of variation.
            amount = f"{np.sqrt(np.expm1(min(row['estimate'], LARGEST_SD) ** 2)):.0%}"
        elif law == "logit":
            amount += " on the logit scale"
        if row["note"] == "no_variation":
            amount = "nothing that the data show"
        opening = f"From one {effect.column} to another, a subject differs" if effect.column else "Subjects differ"
        phrases.setdefault(opening, []).append(f"{effect.slot} by {amount}")
    return [f"{opening} in {listed(own, MOST_EFFECTS)}." for opening, own in phrases.items()]


def _shrinkage(estimates: pd.DataFrame) -> list[str]:
    shrinkage = estimates["shrinkage"][estimates["note"] != "no_variation"].dropna().clip(lower=0)
    if shrinkage.empty:
        return []
    most = f"{shrinkage.max():.0%}"
    if shrinkage.max() <= LOW_SHRINKAGE:
        return [f"Each subject's estimates rest mostly on its own data: shrinkage is at most {most}."]
    name = str(shrinkage.idxmax()).removeprefix("sd(").removesuffix(")")
    return [
        f"Single subjects' estimates lean on the typical values, most of all for {name}, whose shrinkage is {most}."
    ]


def population_sentences(result: Result) -> list[str]:
    """Say how many subjects there are, which likelihood was used, how much they differ and how well each is known."""
    if not (result.problem.layout.is_population and result.has_answer):
        return []
    counts = result.metrics["subjects"].dropna().astype(int)
    subjects = f"{counts.min():,}" if counts.nunique() == 1 else f"{counts.min():,} to {counts.max():,}"
    likelihood = LIKELIHOODS[result.settings.population.likelihood]
    if result.problem.layout.each:
        return [f"Each group is a population of {subjects} subjects, by {likelihood}."]
    estimates = result.parameters.set_index("parameter")
    opening = f"This is a population of {subjects} subjects, by {likelihood}."
    return [opening, *_variation(result, estimates), *_shrinkage(estimates)]


def prediction_sentences(result: Result, table: pd.DataFrame) -> list[str]:
    """Say whose curves a prediction from a population has."""
    if not result.problem.layout.is_population:
        return []
    if "population_low" in table:
        return [
            "These are the typical subject's curves. The limits say how well they are known, and the population's "
            "range is where 95% of subjects have their own."
        ]
    return [
        "These are single subjects' most likely curves, given their own measurements. The limits take the "
        "population's estimates as known."
    ]
