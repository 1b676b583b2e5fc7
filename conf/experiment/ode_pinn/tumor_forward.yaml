# @package _global_
# Table 1's forward problem: a fit to samples of the solution, with the parameters known.
defaults:
  - override /model: tumor
  - override /method: paper

baselines: []
seeds: {count: 3}
holdout: {share: 0.2, seed: 42}
model:
  parameters:
    alpha: {start: 0.3}
    K: {start: 100}
paper:
  parameter_rate: 0
  lbfgs: 0
  epochs: 1000
  validation: 0.1
  stopping: {stalled: 100}
  snapshots: [0, 200, 400, 1000]
