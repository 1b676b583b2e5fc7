# @package _global_
# The high-dose ramp (Equation 17) and the ramp of all biological terms (Equation 18), each off and on.
defaults:
  - override /model: renin
  - override /method: paper

baselines: []
lodo: false
seeds: {first: 2000}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      paper.terms.high_dose.ramp: 0,0.857143
      paper.terms.biological.ramp: 0,0.4
