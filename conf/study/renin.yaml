# @package _global_
bundled: renin.csv  # the paper's Table 4

baselines: [nls, de, nn]
lodo: dex
seeds: {first: 1700}
pinn: {networks: always}  # the study is about them

loss:  # Table 3
  data: 1
  physics: 5
  initial: 0.5
  parameter: 0.005
  synthetic: 0.3
  biological: 22
  monotonic: 1
  gradient: 8
  suppression: 20
  temporal: 8
  high_dose: 18

paper:
  <<: &network
    depth: 4
    width: 128
    scaled: false
    inputs: [0, 1]
    log_inputs: {dex: [0.01, 30]}
    epochs: 1400
    learning_rate: 1.0e-3
    halve_after: 100
    observables:  # the raw output against the normalised medians, weighted by the replicates' SD
      renin: {value: Secreted, sd: sd, unit: fold of control}
  output: abs
  parameter_rate: 1.0e-4
  spread: 1.10517  # ±0.1 in the logarithm
  stopping: {implausible: 233, degraded: 350, tolerance: 0.008, after: 700}
  min_r2: 0.5
  terms:
    data: {kind: data}
    physics: {kind: physics, points: 512, ramp: 0.1}
    initial: {kind: initial, points: 128}
    parameter: {kind: target, values: {IC50: 2.88, h: 1.92}}
    synthetic: {kind: synthetic, points: 24, noise: 0.03}
    biological: {kind: group, ramp: 0.4}
    monotonic: {kind: monotone, within: biological, state: Secreted, condition: dex, emphasis: 25}
    gradient: {kind: gradient, within: biological, state: Secreted, condition: dex}
    suppression: {kind: late, within: biological, state: Secreted, skip: {dex: 0}}
    temporal: {kind: falling, within: biological, state: Secreted, skip: {dex: 0}}
    high_dose:  # half weight until epoch 200 of 1400, then rising to the end
      kind: match
      within: biological
      state: Secreted
      condition: dex
      times: [24, 36]
      ramp_from: 0.5
      ramp_after: 0.142857
      ramp: 0.857143

nn:
  <<: *network
  output: softplus
  weight_decay: 0.01
  stopping: {stalled: 100}
