# @package _global_
# The renin paper's sweep over the weight of the synthetic data.
defaults:
  - override /method: paper

baselines: []

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      loss.synthetic: 0.2,0.3,0.5
