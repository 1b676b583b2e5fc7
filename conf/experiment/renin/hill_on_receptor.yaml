# @package _global_
# A variant: nuclear receptor represses transcription, so IC50 is no longer a dose.
defaults:
  - override /model: renin

baselines: []
seeds: {count: 5}
model:
  states:
    mRNA: {rate: k_synth_renin/(1 + (GR_nuc/IC50)^h) - k_deg_renin*mRNA}
  parameters:
    IC50: {unit: ""}
  observables:
    renin: {sd: null}
