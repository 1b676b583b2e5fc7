# @package _global_
# The number of collocation points.
defaults:
  - override /model: renin
  - override /method: paper

baselines: []
lodo: false
seeds: {first: 5000, count: 3}
paper: {epochs: 800}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      paper.terms.physics.points: 256,512,1024
