"""The default network: one layer of fixed tanh neurons over time, trained by Levenberg-Marquardt.

`segments` and `targets` prepare a problem, and `batch` stacks many members' targets. `layer` holds the neurons,
`residuals` the least-squares problem, `normal` its Gauss-Newton equations and `levenberg` the training. `attempts` is
the way in. `forward` uses the same idea to solve equations that have no data.
"""
