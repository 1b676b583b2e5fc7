# @package _global_
# The true forward problem, from the equations and the initial state alone.

task: solve
seeds: {count: 1}
paper: {epochs: 4000}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: tumor,gene,sir
      method: pinn,paper
