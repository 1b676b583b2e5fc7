# @package _global_
# The paper's main result: SW 0.3 with LODO, against the plain network and the ODE fit.
defaults:
  - override /model: renin
  - override /method: paper

baselines: [de, nn]
until: 480
