"""The papers' networks: multilayer perceptrons (MLPs), trained by Adam on a recipe's loss terms. Many train as one.

`jobs` is the way in, and `trainer` runs the epochs. In each, `loss` looks at the network at the places that its
`terms` and `shape_terms` ask for, which are `probes`. `surrogate` scales the inputs and outputs of the bare `network`.
"""
