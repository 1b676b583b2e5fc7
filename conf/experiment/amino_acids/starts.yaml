# @package _global_
# Figure 6: sparse fits from 41 starts, from half to one and a half times the values in `starts`.
defaults:
  - override /model: amino_acid_erlang
  - override /method: paper

each: [diet, amino_acid, animal]
select: {animal: 1}
baselines: [nls, pinn]
seeds: {count: 41, scan: 0.5}
intervals: none
holdout:
  keep: [0, 30, 60, 90, 150, 240, 360]
