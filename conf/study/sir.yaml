# @package _global_
bundled:  # simulated without noise, at the values of the ODE-PINN paper's Table 1
  truth: {beta: 0.5, gamma: 0.05}
  span: 100
  samples: 120

paper: {depth: 3, width: 100, activation: tanh, epochs: 10000}
nn: {depth: 3, width: 100, activation: tanh}
loss: {data: 0.7, physics: 0.3}
