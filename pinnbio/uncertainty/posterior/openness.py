"""Refusing a posterior whose limits would be those of a weak prior, which nobody chose."""

from collections.abc import Sequence

import numpy as np

from pinnbio.errors import InputError, listed
from pinnbio.model.distributions import Distribution
from pinnbio.shapes import Floats, Ints
from pinnbio.uncertainty.posterior.priors import Source
from pinnbio.uncertainty.posterior.unknowns import SampledSpace, Unknown

# Draws that reach this many of a weak prior's SDs beyond their median are held by nothing else. For a positive
# parameter that is a factor of 250, where a single counted event, the least that data can say, gives 70.
OPEN_REACH = 0.6
TAIL = 0.01  # of the draws, which is beyond the reported limits, so that those are safely the data's
ROUGH_TAIL = 0.1  # of points that only roughly stand for the posterior, and may linger where little mass is
WIDEST_TAIL = 0.25  # of a light mode's own draws
MOST_NAMED = 8  # unknowns in the message


class LeftOpen(InputError):
    """Only a weak default prior holds the unknowns with these `names`."""

    def __init__(self, message: str, names: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.names = list(names)


def _is_open(unknown: Unknown, draws: Floats, tail: float) -> bool:
    if unknown.prior is None or unknown.prior.source is not Source.WEAK:
        return False
    law = unknown.prior.law
    assert isinstance(law, Distribution)
    quantiles = np.quantile(draws, [tail, 0.5, 1 - tail])
    return bool(np.diff(np.log(quantiles) if law.logged else quantiles).max() > OPEN_REACH * law.sd)


def refuse_open(unknowns: SampledSpace, points: Floats, mode: Ints, are_reliable: bool) -> None:
    """Raise `LeftOpen` if only a weak prior holds some unknown at these draws [B, U], within one of their modes."""
    values = unknowns.values(points)
    tail = TAIL if are_reliable else ROUGH_TAIL
    is_open = np.zeros(len(unknowns), dtype=bool)
    for number, mass in enumerate(np.bincount(mode) / len(mode)):
        if mass > tail:
            pairs = zip(unknowns.all, values[mode == number].T, strict=True)
            is_open |= [_is_open(unknown, draws, min(tail / mass, WIDEST_TAIL)) for unknown, draws in pairs]
    left_open = [unknown for unknown, own in zip(unknowns.all, is_open, strict=True) if own]
    if not left_open:
        return
    names = [unknown.name for unknown in left_open]
    message = f"The data leave {listed(names, MOST_NAMED)} open, so a posterior would only repeat a default prior."
    if not all(unknown.is_noise for unknown in left_open):
        message += (
            " Say what is plausible in the model file: give a prior, as in 'prior: {kind: lognormal, centre: 2, "
            "sd: 1}', or both bounds, as in 'bounds: [0.1, 100]'."
        )
    if any(unknown.is_noise for unknown in left_open):
        message += " State the noise's 'sd', or make it a parameter of 'sd_formula' with a prior."
    raise LeftOpen(f"{message} intervals=profile shows what the data alone say.", names)
