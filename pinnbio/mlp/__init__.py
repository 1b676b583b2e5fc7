"""The papers' networks: multilayer perceptrons (MLPs), trained by Adam on a recipe's loss terms. Many train as one.

`training` is the way in for `jobs`, and `trainer` runs the epochs. In each, `loss` looks at the network at the places
that its `terms` and `shape_terms` ask for, which are `probes`. `surrogate` applies a `scaling` on either side of the
bare `network`. `regression` is a quicker way in for networks without physics on small tables, which needs no torch.
"""
