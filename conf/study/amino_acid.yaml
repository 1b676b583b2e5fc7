# @package _global_
bundled: simulated
simulate:  # at the paper's sampling times; the paper gives no parameter values
  truth: {lambda: 0.03, AUC: 20000, C_target: 120, C_delta: -15}
  times: [0, 10, 20, 30, 40, 50, 60, 75, 90, 105, 120, 150, 180, 210, 240, 360]
