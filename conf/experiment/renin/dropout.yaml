# @package _global_
# Monte Carlo dropout (Equation 19). Thinned networks are too rough for the stopping rules.
defaults:
  - override /model: renin
  - override /method: paper

baselines: []
lodo: false
seeds: {count: 3}
paper:
  dropout: 0.1
  stopping: {implausible: null, degraded: null}
