"""An MLP's layout and its first weights."""

import math
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from pinnbio.device import Array
from pinnbio.mlp.randomness import Purpose, generator
from pinnbio.recipe import Training

ALIGNMENT = 16  # floats: each block of weights starts on a 64-byte boundary, where matrix products are fastest


class Architecture:
    """Where each layer's weights and biases lie in a member's flat vector, of which they take the first `size`."""

    def __init__(self, sizes: list[int], activation: str) -> None:
        """`sizes` count the inputs, the neurons of each hidden layer, and the outputs."""
        self.sizes = sizes
        self.activation = activation
        self.hidden_neurons = sum(sizes[1:-1])
        self.size = 0
        self.blocks: list[tuple[slice, slice]] = []  # each layer's weights and biases
        for inputs, outputs in pairwise(sizes):
            weights = self._reserve(inputs * outputs)
            biases = self._reserve(outputs)
            self.blocks.append((weights, biases))

    @classmethod
    def of(cls, training: Training, inputs: int, outputs: int) -> "Architecture":
        return cls([inputs, *[training.width] * training.depth, outputs], training.activation)

    def _reserve(self, count: int) -> slice:
        block = slice(self.size, self.size + count)
        self.size += math.ceil(count / ALIGNMENT) * ALIGNMENT
        return block

    def layers(self, flat: Array) -> list[tuple[Array, Array]]:
        """Return views of each layer's weights [B, inputs, outputs] and biases [B, 1, outputs]."""
        return [
            (flat[:, weights].reshape(-1, inputs, outputs), flat[:, biases].reshape(-1, 1, outputs))
            for (weights, biases), (inputs, outputs) in zip(self.blocks, pairwise(self.sizes), strict=True)
        ]

    def draw(self, seed: int) -> NDArray[np.float32]:
        """Return a flat vector of Xavier-uniform weights (Glorot and Bengio, 2010) and zero biases."""
        random = generator(seed, Purpose.WEIGHTS)
        flat = np.zeros(self.size, dtype=np.float32)
        for (weights, _), (inputs, outputs) in zip(self.blocks, pairwise(self.sizes), strict=True):
            flat[weights] = random.uniform(-1, 1, inputs * outputs) * math.sqrt(6 / (inputs + outputs))
        return flat
