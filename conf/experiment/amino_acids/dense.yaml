# @package _global_
# Adam then L-BFGS against least squares, from the same start, on every sample.
defaults:
  - override /model: amino_acid_erlang
  - override /method: paper

each: [diet, amino_acid, animal]
baselines: [nls]
seeds: {count: 1, spread: 1}
intervals: none
