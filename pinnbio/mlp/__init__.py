"""The papers' networks: multilayer perceptrons trained by Adam."""
