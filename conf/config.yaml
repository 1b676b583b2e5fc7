# The defaults of single settings stand once, in pinnbio/settings.py and pinnbio/recipe.py.
defaults:
  - _self_
  - model: renin
  - method: pinn
  - seeds: default
  - device: auto
  - optional study: ${model}  # what goes with a built-in model
  - loss: default
  - sweep: null
  - experiment: null
  - budget: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

data: null

hydra:
  sweep:
    dir: ${hydra.run.dir}
    subdir: ${hydra.job.num}
  output_subdir: null  # a run writes its own config.yaml, once it has claimed its folder
  job:
    name: pinnbio
    chdir: false
