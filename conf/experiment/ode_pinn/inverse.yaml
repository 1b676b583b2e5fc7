# @package _global_
# The three inverse problems from the paper's starts, with the default method beside the networks.
defaults:
  - override /method: paper

baselines: [pinn]
seeds: {count: 3}
holdout: {share: 0.2, seed: 42}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: tumor,gene,sir
