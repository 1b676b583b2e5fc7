"""Each member's learning rate and early stopping, kept on the device so that an epoch never waits for the host."""

import torch
from torch import Tensor

from pinnbio.recipe import Training

ENDINGS = ("completed", "diverged", "implausible", "degraded", "stalled")
LEAST_RATE = 1e-6
REAL_GAIN = 1e-4  # the relative fall that counts as a lower loss


class Monitor:
    def __init__(self, training: Training, members: int, like: Tensor) -> None:
        self._training = training
        self._rate = like.new_full((members,), training.learning_rate)
        self._least_loss = like.new_full((2, members), torch.inf)
        self._best_r2 = torch.full_like(self._rate, -torch.inf)
        self._streaks = torch.zeros(4, members, dtype=torch.long, device=like.device)
        self.ending = torch.zeros_like(self._streaks[0])  # a place in ENDINGS, which is 0 while training goes on
        self.epochs = torch.zeros_like(self.ending)

    def update(self, loss: Tensor, watched: Tensor, r2: Tensor, plausible: Tensor) -> Tensor:
        """Take note of an epoch. Returns the rates [B] for its step, which are 0 for members that have stopped."""
        rules, running = self._training.stopping, self.ending == 0
        losses = torch.stack([watched, loss])
        stuck = ~(losses < self._least_loss * (1 - REAL_GAIN))
        self._least_loss.copy_(torch.where(stuck, self._least_loss, losses))
        torch.fmax(self._best_r2, r2, out=self._best_r2)
        self._streaks.add_(1).mul_(torch.stack([~plausible, r2 < self._best_r2 - rules.tolerance, *stuck]))
        implausible, degraded, stalled, plateau = self._streaks
        halve = plateau > self._training.halve_after
        self._rate.copy_(torch.where(halve, (self._rate / 2).clamp_min(LEAST_RATE), self._rate))
        plateau.masked_fill_(halve, 0)
        self.epochs += running
        ending = (~loss.isfinite()).long()
        streaks = (implausible, degraded * (self.epochs >= rules.after), stalled)
        for code, (streak, limit) in enumerate(
            zip(streaks, (rules.implausible, rules.degraded, rules.stalled), strict=True), 2
        ):
            if limit is not None:
                ending.masked_fill_((ending == 0) & (streak >= limit), code)
        self.ending += ending * running
        return self._rate * (self.ending == 0)
