# @package _global_
# Three, four and five hidden layers.
defaults:
  - override /model: renin
  - override /method: paper

baselines: []
lodo: false
seeds: {first: 4000, count: 3}
paper: {epochs: 800}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      paper.depth: 3,4,5
