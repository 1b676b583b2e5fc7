# Gompertz growth, from the starts of the ODE-PINN paper.
name: tumor
states:
  X:
    rate: alpha*X*log(K/X)
    initial: {start: 1}
parameters:
  alpha: {start: 1}
  K: {start: 10}
observables:
  X: {value: X}
