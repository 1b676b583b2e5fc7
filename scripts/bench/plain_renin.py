"""The renin recipe as one would write it in plain PyTorch: one network, and a reverse pass for each derivative.

It is the benchmark's baseline, and the tests' independent statement of the recipe's loss.
"""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

EPOCHS = 1400
STARTS = (3, 2, 0.08, 0.04, 0.1, 0.5, 0.1, 0.05, 0.3, 0.15)


def _excess(values: Tensor) -> Tensor:
    return values.relu().square().mean()


class PlainRenin(nn.Module):
    """`pilot` [4, 121] holds the synthetic targets."""

    def __init__(self, pilot: Tensor) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise([2, 128, 128, 128, 128, 6])).to(pilot)
        self.log_parameters = nn.Parameter(pilot.new_tensor(STARTS).log())
        self.pilot = pilot
        self.doses = pilot.new_tensor([0, 0.3, 3, 30])
        self.medians = pilot.new_tensor([28.1, 25.7, 23.8, 25.7]) / 28.1
        self.sd = pilot.new_tensor([2.08, 1.78, 1.17, 5.93]) / 28.1
        self.times = torch.linspace(0, 48, 121).to(pilot)
        self.adam = torch.optim.Adam(self.layers.parameters(), lr=1e-3)
        self.adam.add_param_group({"params": [self.log_parameters], "lr": 1e-4})

    def forward(self, t: Tensor, dex: Tensor) -> Tensor:
        h = torch.stack([t / 48, dex.log1p() / math.log(31)], dim=-1)
        for layer in self.layers[:-1]:
            h = layer(h).tanh()
        return torch.abs(self.layers[-1](h))

    def physics(self, t: Tensor, dex: Tensor) -> Tensor:
        ic50, h, synth_gr, deg_gr, unbind, nuclear, synth, deg, translate, secrete = self.log_parameters.exp()
        x = self(t.requires_grad_(), dex)
        free, cyto, nuc, mrna, protein, _ = x.unbind(-1)
        binding = 10 * free * dex - unbind * cyto
        rates_and_scales = [
            (synth_gr - deg_gr * free - binding, deg_gr + 10 * dex + unbind),
            (binding - nuclear * cyto, 10 * dex + unbind + nuclear),
            (nuclear * cyto - deg_gr * nuc, nuclear + deg_gr),
            (synth / (1 + (dex / ic50) ** h) - deg * mrna, deg),
            (translate * mrna - 2 * secrete * protein, translate + 2 * secrete),
            (secrete * protein, secrete),
        ]
        residuals = [
            (torch.autograd.grad(x[:, state].sum(), t, create_graph=True)[0] - rate) / (1 + scale.detach())
            for state, (rate, scale) in enumerate(rates_and_scales)
        ]
        return torch.stack(residuals).square().mean()

    def initial(self, dex: Tensor) -> Tensor:
        _, _, synth_gr, deg_gr, _, _, synth, deg, translate, secrete = self.log_parameters.exp()
        zero = torch.zeros_like(deg)
        steady = torch.stack(
            [synth_gr / deg_gr, zero, zero, synth / deg, translate * synth / (2 * secrete * deg), zero]
        )
        return torch.square(self(0 * dex, dex) - steady).mean()

    def loss(self, epoch: int, collocation: Tensor, initial: Tensor, picks: Tensor, noise: Tensor) -> Tensor:
        """Return the total at collocation points [2, 512], initial doses [128], and noisy picks of the grid [24]."""
        dex = self.doses[:, None].repeat(1, 121).requires_grad_()
        secreted = self(self.times.expand(4, -1), dex)[..., 5]
        by_dose = torch.autograd.grad(secreted.sum(), dex, create_graph=True)[0]
        rise = secreted.diff(dim=0)
        treated = secreted[1:]
        biological = (
            _excess(rise)
            + 25 * _excess(rise[:, 60])
            + 8 * _excess(by_dose)
            + 20 * _excess(treated[:, -36:].mean(1) - treated[:, :18].mean(1))
            + 8 * _excess(treated.diff())
            + (9 + 9 * max(0, epoch - 200) / (EPOCHS - 200)) * (secreted[3, 60:91:30] - self.medians[3]).square().sum()
        )
        ic50, h = self.log_parameters[:2].exp()
        total: Tensor = (
            ((secreted[:, 60] - self.medians) / self.sd).square().mean()
            + 5 * min(1, epoch / 140) * self.physics(collocation[0].clone(), collocation[1])
            + 0.5 * self.initial(initial)
            + 0.005 * ((ic50 - 2.88) ** 2 + (h - 1.92) ** 2)
            + 0.3 * (secreted.flatten()[picks] - self.pilot.flatten()[picks] - noise).square().mean()
            + 22 * min(1, epoch / 560) * biological
        )
        return total

    def descend(self, loss: Tensor) -> None:
        self.adam.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.parameters(), 1.0)
        self.adam.step()

    def epoch(self, number: int) -> None:
        random = torch.rand(3, 512, device=self.pilot.device)
        collocation = torch.stack([48 * random[0], 0.01 * 3000 ** random[1]])
        picks = torch.randint(484, (24,), device=random.device)
        noise = 0.03 * torch.randn(24, device=random.device)
        self.descend(self.loss(number, collocation, 30 * random[2, :128], picks, noise))
