# @package _global_
# The default method on the paper's seven times.
defaults:
  - override /model: amino_acid_erlang

each: [diet, amino_acid, animal]
baselines: []
intervals: none
holdout:
  keep: [0, 30, 60, 90, 150, 240, 360]
