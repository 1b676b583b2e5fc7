"""Mixed effects: one fit of many subjects, each with random effects of its own.

Further axes:  N  subjects    Q  one subject's entries    D  its random effects    U  unknowns    S  series

`Unknowns` lays out `theta`: the typical values, the noise, and the SDs and correlations of the random effects.
`Cohort` has the subjects, compiled. `Cohort.at` is a pure, batched call that gives any subject's negative
log-likelihood, gradient and information by its entries, which are its own parameters on their links' scales.
`MixedModel` joins the two: a subject's entries are `centres(theta) + loadings(theta) @ effects`, where the effects are
standard normal, and `MixedModel.gradient` takes a gradient back to `theta`.

`Focei` and `Quadrature` integrate the effects out, and `Minimiser` descends on either. `fitting.fit` searches from
many starts, polishes the best, and returns a `Fitted`, which has each subject's modes and curves.
`stated.theta_of` gives `theta` from values by name, and `polishing.evaluated` a `Fitted` there without fitting.
"""
