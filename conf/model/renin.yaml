# Dexamethasone represses renin: Equations 1 to 9 of the renin paper. See docs/renin.md.
name: renin
time_unit: h
horizon: 48
conditions: [dex]
units: {dex: mg/dL}

states:
  GR_free:
    rate: k_synth_GR - k_deg_GR*GR_free - binding
    initial: k_synth_GR/k_deg_GR
  GR_cyto:
    rate: binding - k_nuclear*GR_cyto
    initial: 0
  GR_nuc:
    rate: k_nuclear*GR_cyto - k_deg_GR*GR_nuc
    initial: 0
  mRNA:
    rate: k_synth_renin/(1 + (dex/IC50)^h) - k_deg_renin*mRNA
    initial: k_synth_renin/k_deg_renin
  Protein:  # degraded as fast as it is secreted, so its steady state is half of Equation 9
    rate: k_translation*mRNA - 2*k_secretion*Protein
    initial: k_translation*mRNA/(2*k_secretion)
  Secreted:
    rate: k_secretion*Protein
    initial: 0

definitions:
  binding: k_bind*GR_free*dex - k_unbind*GR_cyto

constants:
  k_bind: 10

parameters:
  IC50: {start: 3, bounds: [0.01, 1000], unit: mg/dL}
  h: {start: 2, bounds: [0.5, 5]}
  k_synth_GR: {start: 0.08, bounds: [0.001, 10], unit: 1/h}
  k_deg_GR: {start: 0.04, bounds: [0.001, 10], unit: 1/h}
  k_unbind: {start: 0.1, bounds: [0.001, 10], unit: 1/h}
  k_nuclear: {start: 0.5, bounds: [0.001, 10], unit: 1/h}
  k_synth_renin: {start: 0.1, bounds: [0.001, 10], unit: 1/h}
  k_deg_renin: {start: 0.05, bounds: [0.001, 10], unit: 1/h}
  k_translation: {start: 0.3, bounds: [0.001, 10], unit: 1/h}
  k_secretion: {start: 0.15, bounds: [0.001, 10], unit: 1/h}

observables:
  renin:
    value: Secreted
    relative_to: {dex: 0}
    normalised: true
    sd: se
    unit: fold of control

gates:
  non_negative: {kind: range, min: 0}
  bounded: {kind: range, of: renin, max: 1.8}
  smooth: {kind: slope, of: renin, max: 0.15}
  steady: {kind: steadiness, of: renin, window: 12, max: 0.06}
  suppressed: {kind: falling, of: renin, tolerance: 0.03, skip: {dex: 0}}
  dose_monotone: {kind: monotone, of: renin, condition: dex, tolerance: 0.03}
