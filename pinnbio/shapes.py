"""Array types, and the letters that comments use for their axes.

B  members: seeds and folds, always the leading axis
E  experiments: the distinct combinations of the conditions
C  conditions           X  states            O  observables       V  variables: states, then observables
P  parameters           K  the parameters that are searched
R  measurements         T  times             M  collocation points        H  neurons
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Flags = NDArray[np.bool_]


def grid_rows(times: Floats, settings: Floats) -> tuple[Floats, Floats]:
    """Every time in every experiment, as times [E*T] and settings [E*T, C]. The rows reshape to [E, T]."""
    return np.tile(times, len(settings)), settings.repeat(len(times), axis=0)
