# @package _global_
# A variant: repression is partial, and the rates are held at the paper's starting value.
defaults:
  - override /model: renin

baselines: [nls]
model:
  states:
    mRNA: {rate: k_synth_renin*(1 - Imax + Imax/(1 + (dex/IC50)^h)) - k_deg_renin*mRNA}
  parameters:
    Imax: {start: 0.5, bounds: [0, 1]}
    k_deg_renin: {start: 0.1, fixed: true}
    k_secretion: {start: 0.1, fixed: true}
  observables:
    renin: {sd: null}
