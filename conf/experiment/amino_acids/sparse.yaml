# @package _global_
# The same on the paper's seven times, scored on the others.
defaults:
  - override /model: amino_acid_erlang
  - override /method: paper

each: [diet, amino_acid, animal]
baselines: [nls]
seeds: {count: 1, spread: 1}
intervals: none
holdout:
  keep: [0, 30, 60, 90, 150, 240, 360]
