# @package _global_
# Table 1's forward problem: a fit to samples of the solution, with the parameters known.
defaults:
  - override /model: gene
  - override /method: paper

baselines: []
seeds: {count: 3}
holdout: {share: 0.2, seed: 42}
model:
  parameters:
    k_m: {start: 0.7}
    gamma_m: {start: 0.8}
    k_p: {start: 0.6}
    gamma_p: {start: 0.6}
paper:
  parameter_rate: 0
  lbfgs: 0
  epochs: 3000
  validation: 0.1
  stopping: {stalled: 200}
  snapshots: [0, 250, 750, 2000]
