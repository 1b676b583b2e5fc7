# @package _global_
# What goes with any PEtab problem. These have many optima, and starts that are spread over many decades.
baselines: []
seeds: {widen: 200, patience: 20}
