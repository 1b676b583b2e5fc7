"""The constants of an MLP's training, which the kernels and torch share."""

# Adam's are torch's defaults, with which the papers trained.
MEAN_DECAY = 0.9
SQUARE_DECAY = 0.999
EPSILON = 1e-8
NORM_EPSILON = 1e-6  # in clipping a gradient

LEAST_RATE = 1e-6  # slower steps would be lost in float32's rounding of the weights
REAL_GAIN = 1e-4  # the relative fall that counts as a lower loss, as in torch's ReduceLROnPlateau

# Why a member's training ended. If several rules apply in one epoch, the first counts.
ENDINGS = ("completed", "diverged", "implausible", "degraded", "stalled")
COMPLETED = ENDINGS.index("completed")
DIVERGED = ENDINGS.index("diverged")
STALLED = ENDINGS.index("stalled")
