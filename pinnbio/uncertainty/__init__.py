"""Confidence intervals, bands, contrasts and posteriors.

`assessment.assess` is the way in. Profiles and bands are the same search, and share these words:

target      the number whose limit is sought: a parameter, a definition, a summary, or a curve at one time
side        a target's lower or upper limit
position    a target's value on the scale in which it is moved, such as its logarithm
level       the highest objective that the data accept. A fit is accepted if it lies below, and rejected if above.
pull        a descent to the best fit with a target held at a position, exactly or by a penalty
walk        the pulls that lead from an accepted fit out to one side's limit

`walk.py` walks many sides at once, `profile.py` uses it for the estimates, and `envelope.py` for the curves.
"""
