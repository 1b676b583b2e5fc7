"""A member's random numbers. They come from NumPy, so a seed means the same on every device and in every batch."""

from enum import IntEnum

import numpy as np


class Purpose(IntEnum):
    """Each has a stream of its own, so that drawing more for one changes no other."""

    WEIGHTS = 1
    ADAM_POINTS = 2
    LBFGS_POINTS = 3
    DROPOUT_BANDS = 4


def generator(seed: int, purpose: Purpose, *more: int) -> np.random.Generator:
    """Return the stream of a seed for this purpose. Further numbers tell several such streams apart."""
    return np.random.default_rng([seed, int(purpose), *more])
