# @package _global_
# What goes with any PEtab problem. These have many optima, and starts that are spread over many decades.
baselines: []
seeds: {count: 16, widen: 200, patience: 24, agreement: 8, effort: 1.0e+10}
pinn: {widths: [32]}
