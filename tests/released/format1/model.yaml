name: decay
states:
  y:
    rate: -k*y
    initial: dose*F
parameters:
  k:
    start: 1.0
  F:
    start: 1.0
definitions:
  half_life: log(2)/k
conditions:
- dose
observables:
  y:
    value: y
