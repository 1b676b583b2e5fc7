# @package _global_
# One of Table 1's settings varied, on the tumor's inverse problem.
defaults:
  - override /model: tumor
  - override /method: paper

baselines: []
paper: {lbfgs: 0}
seeds: {count: 3}
holdout: {share: 0.2, seed: 42}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      paper.activation: gelu,tanh,relu,sigmoid
