model: model.yaml
data: data.csv
columns: {}
replicates: null
each:
- animal
select: {}
method: pinn
baselines: []
seeds:
  count: 3
  first: 0
  spread: 10.0
  scan: null
  widen: 5
  patience: 1
  effort: 5000000000.0
lodo: false
holdout:
  share: 0.0
  seed: 0
  keep: []
starts: null
until: null
intervals: profile
draws: 399
device: auto
pinn:
  widths:
  - 20
  - 32
  - 64
  - 128
  steps: 30
de:
  runs: 1
  population: 15
  generations: 1000
nn:
  depth: 3
  width: 64
  activation: tanh
  output: linear
  scaled: true
  inputs:
  - -1
  - 1
  log_inputs: {}
  epochs: 3000
  learning_rate: 0.003
  weight_decay: 0.0
  clip: 1.0
  halve_after: 200
  lbfgs: 0
  dropout: 0.0
  validation: 0.0
  snapshots: []
  stopping:
    stalled: null
    implausible: null
    degraded: null
    tolerance: 0.008
    after: 0
  observables: {}
paper:
  depth: 3
  width: 64
  activation: tanh
  output: linear
  scaled: true
  inputs:
  - -1
  - 1
  log_inputs: {}
  epochs: 3000
  learning_rate: 0.003
  weight_decay: 0.0
  clip: 1.0
  halve_after: 200
  lbfgs: 0
  dropout: 0.0
  validation: 0.0
  snapshots: []
  stopping:
    stalled: null
    implausible: null
    degraded: null
    tolerance: 0.008
    after: 0
  observables: {}
  parameter_rate: 0.01
  spread: null
  sampling_offset: 200
  min_r2: null
  terms:
    data:
      kind: data
      within: null
      ramp: 0.0
      ramp_after: 0.0
      ramp_from: 0.0
      points: 256
      at: random
      noise: 0.0
      values: {}
      state: null
      condition: null
      skip: {}
      times: []
      emphasis: 0.0
    physics:
      kind: physics
      within: null
      ramp: 0.0
      ramp_after: 0.0
      ramp_from: 0.0
      points: 256
      at: random
      noise: 0.0
      values: {}
      state: null
      condition: null
      skip: {}
      times: []
      emphasis: 0.0
    initial:
      kind: initial
      within: null
      ramp: 0.0
      ramp_after: 0.0
      ramp_from: 0.0
      points: 256
      at: random
      noise: 0.0
      values: {}
      state: null
      condition: null
      skip: {}
      times: []
      emphasis: 0.0
loss: {}
task: fit
simulate:
  times: []
  span: null
  samples: 101
  conditions: {}
  truth: {}
  noise: null
  sd: 0.0
  seed: 0
  groups: {}
  subjects: {}
  variation: {}
sensitivity:
  samples: 1024
  of: []
  time: null
  ranges: {}
report: false
