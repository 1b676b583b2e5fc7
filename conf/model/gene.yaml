# Transcription and translation, from the starts of the ODE-PINN paper.
name: gene
states:
  M:
    rate: k_m*PN - gamma_m*M
    initial: {start: 1}
  P:
    rate: k_p*M - gamma_p*P
    initial: {start: 1}
constants:
  PN: 50  # gene copies: only k_m*PN can be identified
parameters:
  k_m: {start: 1}
  gamma_m: {start: 1}
  k_p: {start: 1}
  gamma_p: {start: 1}
observables:
  M: {value: M}
  P: {value: P}
