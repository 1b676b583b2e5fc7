# @package _global_
bundled: simulated
simulate:  # at the values of the ODE-PINN paper's Table 1
  truth: {alpha: 0.3, K: 100}
  span: 50
  samples: 120

paper:  # Table 1's network, and the epochs of the inverse problem
  <<: &network {depth: 3, width: 64, activation: gelu}
  epochs: 2000
  learning_rate: 1.0e-3
  inputs: [0, 20]  # on [0, 1] the networks learn the fast start too slowly
  lbfgs: 300  # ours: Adam alone leaves the tumor about 1% off after its 2000 epochs
  spread: 1
  terms:
    physics: {kind: physics, at: even, points: 128}
    data: {kind: data}
nn: *network
loss: {data: 0.7, physics: 0.3}
