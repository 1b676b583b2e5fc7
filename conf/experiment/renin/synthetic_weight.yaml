# @package _global_
# The other two synthetic weights of Table 10.
defaults:
  - override /model: renin
  - override /method: paper

baselines: []
lodo: false

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      loss.synthetic: 0.2,0.5
