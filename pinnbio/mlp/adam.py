"""Adam (Kingma and Ba, 2015) over a batch of flat vectors.

It takes the same steps as torch's own with `clip_grad_norm_`, but each member has its own rate and its own norm.
"""

import torch
from torch import Tensor

from pinnbio.mlp.kernels.rules import EPSILON, MEAN_DECAY, NORM_EPSILON, SQUARE_DECAY


class Adam:
    """Trains `values` [B, N], whose first `weight_count` columns are a network's weights.

    The other columns are ODE parameters. They have no weight decay, and their rate is `parameter_share` of the rest's.
    """

    STATE = ("values", "gradient", "mean", "square")  # the attributes that training changes

    def __init__(self, values: Tensor, weight_count: int, parameter_share: float, decay: float, clip: float) -> None:
        self.values = values
        self.gradient = torch.zeros_like(values)
        self.mean = torch.zeros_like(values)
        self.square = torch.zeros_like(values)
        self._weights = slice(weight_count)
        self._parameters = slice(weight_count, None)
        self._parameter_share = parameter_share
        self._decay = decay
        self._clip = clip

    def step(self, rate: Tensor, number: Tensor) -> None:
        """Take the step of this number, counted from 1, at the rates [B]. It overwrites `gradient`."""
        gradient = self.gradient
        norm = torch.linalg.vector_norm(gradient, dim=1, keepdim=True)
        gradient.mul_((self._clip / (norm + NORM_EPSILON)).clamp_max(1))
        if self._decay:
            gradient[:, self._weights].add_(self.values[:, self._weights], alpha=self._decay)
        self.mean.lerp_(gradient, 1 - MEAN_DECAY)
        self.square.mul_(SQUARE_DECAY).addcmul_(gradient, gradient, value=1 - SQUARE_DECAY)

        # Both averages start at 0. Their corrections for that go into the rate, which saves two passes over the values.
        mean_correction = 1 - torch.pow(MEAN_DECAY, number.double())
        root_correction = (1 - torch.pow(SQUARE_DECAY, number.double())).sqrt()
        corrected_rate = (rate[:, None] * (root_correction / mean_correction)).to(rate.dtype)
        denominator = torch.sqrt(self.square, out=gradient).add_(EPSILON * root_correction)
        direction = torch.div(self.mean, denominator, out=gradient)
        direction[:, self._parameters].mul_(self._parameter_share)
        self.values.addcmul_(direction, corrected_rate, value=-1)

    def keep(self, members: Tensor) -> None:
        """Drop all but these members."""
        for name in self.STATE:
            setattr(self, name, getattr(self, name)[members])
