"""Judging members: gates, ensembles, held-out folds, metrics and uncertainty. Nothing here reaches into a trainer."""
