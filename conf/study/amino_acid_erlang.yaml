# @package _global_
bundled: simulated
simulate:  # as for amino_acid
  truth: {lambda: 0.03, AUC: 20000, C_0: 120, C_delta: -15}
  times: [0, 10, 20, 30, 40, 50, 60, 75, 90, 105, 120, 150, 180, 210, 240, 360]

paper:  # the paper states the inputs, the epochs and the two optimisers; the rest is our choice
  depth: 2
  width: 32
  inputs: [0, 1]
  epochs: 2000
  learning_rate: 0.01
  parameter_rate: 0.001  # any faster, and the rate falls to 0 while the network is still flat
  lbfgs: 400
  terms:
    data: {kind: data}
    physics: {kind: physics, at: even, points: 48}
    initial: {kind: initial}
