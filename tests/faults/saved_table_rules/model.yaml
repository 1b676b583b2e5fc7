name: model
states:
  x:
    rate: -k*x
    initial: '10'
parameters:
  k:
    start: 0.01
observables:
  y:
    value: x
    noise: lognormal
time_unit: min
