"""Training a batch of MLPs on a recipe's loss terms. On a GPU, one CUDA graph holds the whole epoch."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from pinnbio.networks.adam import Adam
from pinnbio.networks.mlp import ALIGNMENT, Passes
from pinnbio.networks.monitor import Monitor
from pinnbio.networks.probes import Probes
from pinnbio.networks.terms import KINDS, Context, schedule
from pinnbio.problem.gates import Gate
from pinnbio.shapes import Floats

BLOCK = 25  # epochs between the host's visits, which bring random numbers and look for members that have stopped
WARM_UP = 3  # epochs run eagerly before a graph is captured


class Trainer:
    """`starts` [B, P] are the ODE parameters' coordinates, and `loss` the terms' weights, 1 where not given."""

    def __init__(self, context: Context, seeds: Sequence[int], starts: Floats, loss: Mapping[str, float]) -> None:
        self.batch, self.recipe = batch, recipe = context.batch, context.recipe
        like, architecture, members = batch.surrogate.scale, batch.surrogate.architecture, len(seeds)
        self.names = list(recipe.terms)
        terms = {name: term for name, term in recipe.terms.items() if term.kind != "group"}
        self._terms = [KINDS[term.kind](term, context) for term in terms.values()]
        own = {name: loss.get(name, 1.0) * schedule(term, recipe.epochs) for name, term in recipe.terms.items()}
        weights = [own[name] * (own[term.within] if term.within else 1) for name, term in terms.items()]
        self._weights = like.new_tensor(np.array(weights).T)  # [epochs, terms]
        # How the terms add up to each name in the recipe, in each epoch: [epochs, terms, names].
        shares = [[own[a] * (t.within == b) + (a == b) for b in self.names] for a, t in terms.items()]
        self._shares = np.array(shares).transpose(2, 0, 1)

        gated = recipe.stopping.implausible is not None
        self._gates = [Gate(gate, batch.problems, like.device) for gate in batch.model.spec.gates.values() if gated]
        probes = [batch.data, *(probe for probe, _ in self._terms), *([batch.grid] if self._gates else [])]
        self._probes = Probes(probes, batch.surrogate)
        self._passes = Passes(architecture, members, self._probes.points, self._probes.tangents, like)
        self._total = batch.each(lambda problem: problem.data.value.var() * len(problem.data))

        self._split, count = architecture.size, starts.shape[1]
        self._ode = slice(self._split, self._split + count)
        drawn = {seed: architecture.draw(seed) for seed in set(seeds)}
        flat = np.hstack([[drawn[seed] for seed in seeds], starts, np.zeros((members, -count % ALIGNMENT))])
        self.flat = like.new_tensor(flat)
        share = recipe.parameter_rate / recipe.learning_rate
        self._adam = Adam(self.flat.clone(), self._split, share, recipe.weight_decay, recipe.clip)
        self._unit = batch.each(lambda problem: problem.space.unit[:count])
        self._signed = batch.each(lambda problem: problem.space.signed[:count])
        self._low, self._high = batch.each(lambda problem: np.array(problem.space.bounds)[:, :count]).unbind(1)

        distinct = {seed: place for place, seed in enumerate(dict.fromkeys(seeds))}
        self._streams = [np.random.default_rng([seed + recipe.sampling_offset, 2]) for seed in distinct]
        self._stream = torch.tensor([distinct[seed] for seed in seeds], device=like.device)
        self._random = like.new_empty(len(distinct), BLOCK, self._probes.draws)
        self._active = torch.arange(members, device=like.device)
        self._epoch = torch.zeros(1, dtype=torch.long, device=like.device)
        self._record = like.new_zeros(recipe.epochs, len(terms) + 1, members)
        self.monitor = Monitor(recipe, members, like)

    def _spread(self, values: Tensor) -> Tensor:
        """From the members still in training to all, since the loss terms hold data for all."""
        if len(values) == len(self.flat):
            return values
        return values.new_zeros(len(self.flat), *values.shape[1:]).index_copy_(0, self._active, values)

    def _gather(self, values: Tensor) -> Tensor:
        return values if len(self._active) == len(self.flat) else values[self._active]

    def step(self) -> None:
        """One epoch."""
        batch, adam = self.batch, self._adam
        random = self._random.index_select(1, self._epoch % BLOCK)[self._stream, 0]
        rows, read = self._probes.locate(random)
        outputs = self._spread(self._passes.forward(adam.values, self._gather(rows))).requires_grad_()
        q = self._spread(adam.values[:, self._ode]).clone().requires_grad_()
        with torch.enable_grad():
            p = (self._unit * torch.where(self._signed, q.sinh(), q.exp())).T[..., None]
            readings = read(outputs)
            losses = torch.stack([loss(readings[probe], p) for probe, loss in self._terms])
            total = (self._weights.index_select(0, self._epoch).T * losses).sum(0)
            by_output, by_q = torch.autograd.grad(total.sum(), (outputs, q), materialize_grads=True)
        self._passes.backward(adam.values, self._gather(by_output).contiguous(), adam.gradient)
        adam.gradient[:, self._ode] = self._gather(by_q)

        r2 = 1 - batch.residuals(readings[batch.data], p).square().sum(1) / self._total
        plausible = torch.ones_like(r2, dtype=torch.bool)
        if self._gates:
            curves = batch.on_grid(batch.outputs(readings[batch.grid], p))
            plausible = torch.stack([gate(curves) for gate in self._gates]).amax(0) <= 0
        rate = self.monitor.update(total, r2, plausible)
        self._record.index_copy_(0, self._epoch, torch.cat([losses, total[None]])[None])
        self._epoch += 1
        adam.step(self._gather(rate), self._epoch[0])
        adam.values[:, self._ode].clamp_(self._gather(self._low), self._gather(self._high))

    @torch.no_grad()
    def run(self) -> Iterator[float]:
        """Train to the end, yielding each share of the work that is done."""
        epochs, on_gpu, step = self.recipe.epochs, self.flat.is_cuda, self.step
        for first in range(0, epochs, BLOCK):
            numbers = [stream.random(self._random.shape[1:], dtype=np.float32) for stream in self._streams]
            self._random.copy_(torch.from_numpy(np.array(numbers)))
            last = min(first + BLOCK, epochs)
            for epoch in range(first, last):
                if on_gpu and epoch == WARM_UP:
                    step = _captured(self.step)
                step()
            running = self._gather(self.monitor.ending) == 0
            yield (last - first if running.any() else epochs - first) / epochs
            if not running.any():
                break
            if not (on_gpu or running.all()):  # a graph's shapes are fixed, so on a GPU stopped members idle
                self.flat[self._active] = self._adam.values
                self._active = self._active[running]
                self._adam.keep(running)
        self.flat[self._active] = self._adam.values

    def histories(self) -> list[dict[str, Floats]]:
        """For each member, each term's unweighted loss and the weighted total, over the epochs that it ran."""
        record = self._record.double().cpu().numpy()
        named = np.concatenate([np.einsum("etb,etn->enb", record[:, :-1], self._shares), record[:, -1:]], axis=1)
        return [
            dict(zip([*self.names, "total"], named[:epochs, :, member].T, strict=True))
            for member, epochs in enumerate(self.monitor.epochs.tolist())
        ]


def _captured(step: Callable[[], None]) -> Callable[[], None]:
    """`step` as a CUDA graph. Capturing records it without running it."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay
