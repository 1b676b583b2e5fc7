# @package _global_
bundled:  # simulated without noise, at the values of the ODE-PINN paper's Table 1
  truth: {alpha: 0.3, K: 100}
  span: 50
  samples: 120

paper: {depth: 3, width: 64, activation: gelu, epochs: 2000}
nn: {depth: 3, width: 64, activation: gelu}
loss: {data: 0.7, physics: 0.3}
