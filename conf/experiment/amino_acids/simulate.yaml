# @package _global_
# A SIMULATED study in the paper's design. The paper gives no parameter values: these only suit its description.
defaults:
  - override /model: amino_acid_erlang

task: simulate
simulate:
  noise: 0.1
  groups:
    diet:  # rise is the peak over the fasting level
      INT: {rate: 0.015, rise: 0.6}
      HYD: {rate: 0.03, rise: 1.3}
      FAA: {rate: 0.04, rise: 1.5}
    amino_acid:
      Lys: {fasting: 120}
      Met: {fasting: 35}
      Thr: {fasting: 300}
      Trp: {fasting: 40}
      Val: {fasting: 280}
      Leu: {fasting: 170}
      Ile: {fasting: 110}
      Phe: {fasting: 80}
  subjects: {animal: 8}
  variation: {rate: 0.15, rise: 0.15, fasting: 0.15}
  truth:
    lambda: rate
    C_0: fasting
    AUC: rise*fasting/(2*exp(-2)*rate)
    C_delta: 0.15*uniform*fasting
