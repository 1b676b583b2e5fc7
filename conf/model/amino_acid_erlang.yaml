# The amino-acid model with its transit compartments solved: the paper's Equation 5, whose network gives C alone.
name: amino_acid_erlang
time_unit: min
states:
  C:
    rate: AUC*lambda^3*t*exp(-lambda*t) - lambda*(C - C_0 - C_delta)
    initial: {start: 100, unit: µmol/L}  # C_0, the paper's C_target
    unit: µmol/L
parameters:
  lambda: {start: 0.02, unit: 1/min}
  AUC: {start: 10000, unit: µmol min/L}
  C_delta: {start: 0, bounds: [null, null], unit: µmol/L}
observables:
  C: {value: C, unit: µmol/L}
