# @package _global_
# Figure 6: the deliberately poor network for the tumor's forward problem.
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
  epochs: 4000
  validation: 0.1
  stopping: {stalled: 4000}
  snapshots: [0, 1000, 2000, 4000]
  depth: 2
  width: 32
  activation: sigmoid
  learning_rate: 1.0e-4
