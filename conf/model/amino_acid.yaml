# A plasma amino acid after a meal, through two transit compartments. AUC is the area of the meal's peak.
name: amino_acid
time_unit: min
states:
  X1:
    rate: -lambda*X1
    initial: lambda*AUC
  X2:
    rate: lambda*(X1 - X2)
    initial: 0
  C:
    rate: lambda*X2 - lambda*(C - C_target - C_delta)
    initial: C_target
    unit: µmol/L
parameters:
  lambda: {start: 0.02, unit: 1/min}
  AUC: {start: 10000, unit: µmol min/L}
  C_target: {start: 100, unit: µmol/L}
  C_delta: {start: 0, bounds: [null, null], unit: µmol/L}
observables:
  C: {value: C, unit: µmol/L}
