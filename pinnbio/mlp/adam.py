"""Adam over a batch of flat vectors. Unlike in torch's own, each member has its own rate and clipping norm."""

import torch
from torch import Tensor

BETAS, EPSILON = (0.9, 0.999), 1e-8


class Adam:
    """The columns of `values` [B, N] from `split` on are ODE parameters, with their own rate and no decay."""

    def __init__(self, values: Tensor, split: int, parameter_share: float, decay: float, clip: float) -> None:
        self.values, self.gradient = values, torch.zeros_like(values)
        self._mean, self._square = torch.zeros_like(values), torch.zeros_like(values)
        self._split, self._parameter_share, self._decay, self._clip = split, parameter_share, decay, clip

    def step(self, rate: Tensor, count: Tensor) -> None:
        """Take step number `count`, from 1, at the rates [B]. Uses up `gradient`."""
        gradient, split = self.gradient, self._split
        norm = torch.linalg.vector_norm(gradient, dim=1, keepdim=True)
        gradient.mul_((self._clip / (norm + 1e-6)).clamp_max(1))
        if self._decay:
            gradient[:, :split].add_(self.values[:, :split], alpha=self._decay)
        self._mean.lerp_(gradient, 1 - BETAS[0])
        self._square.mul_(BETAS[1]).addcmul_(gradient, gradient, value=1 - BETAS[1])
        first, second = (1 - beta ** count.double() for beta in BETAS)
        root = second.sqrt()
        direction = torch.div(self._mean, torch.sqrt(self._square, out=gradient).add_(EPSILON * root), out=gradient)
        direction[:, split:].mul_(self._parameter_share)
        self.values.addcmul_(direction, (rate[:, None] * (root / first)).to(rate.dtype), value=-1)

    def keep(self, members: Tensor) -> None:
        """Drop all but these members."""
        self.values, self.gradient = self.values[members], self.gradient[members]
        self._mean, self._square = self._mean[members], self._square[members]
