name: oral
states:
  gut:
    rate: -ka*gut
    initial: '0'
  blood:
    rate: ka*gut - ke*blood
    initial: '0'
parameters:
  ka:
    start: 1.5
    bounds:
    - 0.6
    - 20.0
  ke:
    start: 0.2
  V:
    start: 10.0
    unit: L
definitions:
  half_life: log(2)/ke
conditions:
- amt
doses:
- time: '0'
  state: gut
  amount: amt
  every: '12'
  count: '2'
observables:
  conc:
    value: blood/V
time_unit: hour
