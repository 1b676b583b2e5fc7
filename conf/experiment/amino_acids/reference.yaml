# @package _global_
# The default method on every sample of every curve.
defaults:
  - override /model: amino_acid_erlang

each: [diet, amino_acid, animal]
baselines: []
