# @package _global_
# Sobol indices of raw secreted renin at 24 h and 3 mg/dL, over the ranges of the paper's supplement.
defaults:
  - override /model: renin

task: sensitivity
simulate:
  conditions: {dex: [3]}
sensitivity:
  of: [Secreted]
  ranges:
    IC50: [0.5, 10]
    h: [1, 4]
    k_synth_renin: [0.01, 1]
    k_deg_renin: [0.01, 0.5]
    k_translation: [0.05, 1]
    k_secretion: [0.01, 0.5]
    k_synth_GR: [0.01, 0.5]
    k_deg_GR: [0.01, 0.3]
    k_unbind: [0.01, 1]
    k_nuclear: [0.1, 2]
