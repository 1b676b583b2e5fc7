# @package _global_
# Every median counts alike, as in the paper's R².
defaults:
  - override /model: renin

model:
  observables:
    renin: {sd: null}
