# @package _global_
bundled:  # simulated without noise, at the values of the ODE-PINN paper's Table 1
  truth: {k_m: 0.7, gamma_m: 0.8, k_p: 0.6, gamma_p: 0.6}
  span: 50
  samples: 100

paper: {depth: 2, width: 64, activation: gelu, epochs: 15000}
nn: {depth: 2, width: 64, activation: gelu}
loss: {data: 0.7, physics: 0.3}
