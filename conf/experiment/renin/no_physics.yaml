# @package _global_
# The run that the paper lacks: the same recipe with a physics weight of 0.
defaults:
  - override /model: renin
  - override /method: paper

baselines: []
lodo: false
loss: {physics: 0}
