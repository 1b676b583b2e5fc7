# An epidemic in fractions or in counts, from the starts of the ODE-PINN paper.
name: sir
states:
  S:
    rate: -infection
    initial: {start: 0.99}
  I:
    rate: infection - gamma*I
    initial: {start: 0.01}
  R:
    rate: gamma*I
    initial: {start: 0}
definitions:
  infection: beta*S*I/(S + I + R)
  R0: beta/gamma
parameters:
  beta: {start: 1}
  gamma: {start: 1}
observables:
  S: {value: S}
  I: {value: I}
  R: {value: R}
