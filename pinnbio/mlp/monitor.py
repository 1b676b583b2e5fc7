"""Each member's learning rate and early stopping, kept on the device so that an epoch never waits for the host."""

import torch
from torch import Tensor

from pinnbio.mlp.kernels.rules import COMPLETED, ENDINGS, LEAST_RATE, REAL_GAIN
from pinnbio.recipe import Training

RUNNING = COMPLETED  # a member that no rule stops runs to the last epoch


class Monitor:
    """Follows the members' epochs. It changes its tensors only in place, as a CUDA graph requires."""

    STATE = ("rate", "least_losses", "best_r2", "streaks", "ending", "epochs")  # the attributes that training changes

    def __init__(self, training: Training, members: int, like: Tensor) -> None:
        self._training = training
        self.rate = like.new_full((members,), training.learning_rate)
        self.least_losses = like.new_full((2, members), torch.inf)  # the watched one, and the total
        self.best_r2 = like.new_full((members,), -torch.inf)
        self.streaks = like.new_zeros((4, members), dtype=torch.long)  # as `_count_streaks` returns them
        self.ending = like.new_zeros(members, dtype=torch.long)  # a place in ENDINGS
        self.epochs = like.new_zeros(members, dtype=torch.long)

    def update(self, loss: Tensor, watched: Tensor, r2: Tensor, plausible: Tensor) -> Tensor:
        """Take note of an epoch, and return the rates [B] for its step, which are 0 for members that have stopped."""
        rules = self._training.stopping
        self.epochs += self.ending == RUNNING
        implausible, degraded, stalled, on_plateau = self._count_streaks(loss, watched, r2, plausible)

        halve = on_plateau > self._training.halve_after
        self.rate.copy_(torch.where(halve, (self.rate / 2).clamp_min(LEAST_RATE), self.rate))
        on_plateau.masked_fill_(halve, 0)

        self._stop(~loss.isfinite(), "diverged")
        if rules.implausible is not None:
            self._stop(implausible >= rules.implausible, "implausible")
        if rules.degraded is not None:
            self._stop((degraded >= rules.degraded) & (self.epochs >= rules.after), "degraded")
        if rules.stalled is not None:
            self._stop(stalled >= rules.stalled, "stalled")
        return self.rate * (self.ending == RUNNING)

    def _count_streaks(self, loss: Tensor, watched: Tensor, r2: Tensor, plausible: Tensor) -> Tensor:
        """Count the epochs in a row [4, B] with a failed gate, a poor R², no lower watched loss, no lower total."""
        losses = torch.stack([watched, loss])
        no_gain = ~(losses < self.least_losses * (1 - REAL_GAIN))
        self.least_losses.copy_(torch.where(no_gain, self.least_losses, losses))
        torch.fmax(self.best_r2, r2, out=self.best_r2)
        degraded = r2 < self.best_r2 - self._training.stopping.tolerance
        continuing = torch.stack([~plausible, degraded, *no_gain])
        return self.streaks.add_(1).mul_(continuing)

    def _stop(self, members: Tensor, ending: str) -> None:
        """End the training of those flagged members [B] that are still running."""
        self.ending.masked_fill_(members & (self.ending == RUNNING), ENDINGS.index(ending))
