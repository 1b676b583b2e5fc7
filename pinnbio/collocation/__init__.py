"""The default network: one layer of fixed tanh neurons over time, trained by Levenberg-Marquardt.

`segments` and `targets` prepare a problem, `layer` holds the neurons, and `tables` brings the two together. `code`
compiles the model's formulas. `levenberg` trains a batch: the `kernels` work on each member's least-squares problem,
and `elimination` solves its normal equations. `attempts` is the way in. `forward` uses the same idea to solve
equations that have no data.
"""
