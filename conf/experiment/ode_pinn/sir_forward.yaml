# @package _global_
# Table 1's forward problem: a fit to samples of the solution, with the parameters known.
defaults:
  - override /model: sir
  - override /method: paper

baselines: []
seeds: {count: 3}
holdout: {share: 0.2, seed: 42}
model:
  parameters:
    beta: {start: 0.5}
    gamma: {start: 0.05}
paper:
  parameter_rate: 0
  lbfgs: 0
  epochs: 4000
  validation: 0.1
  stopping: {stalled: 50}
  snapshots: [0, 50, 100, 250, 500, 2500]
