"""The claims of the renin paper. Each claim's `rule` puts its condition into words.

SW is the paper's name for the weight of its synthetic targets, and LODO for leaving one dose out.
"""

from pathlib import Path

from scripts.papers import renin_ablations, renin_figures, renin_fit, renin_validation
from scripts.papers.claims import Claims
from scripts.papers.renin_runs import Runs


def judge(out: Path) -> Claims:
    summary = (
        "Modeling Glucocorticoid-Induced Renin Regulation from Sparse Data Using Physics-Informed Neural Networks. "
        "'reproduced' is the paper's recipe with all six residuals. 'default_method' is pinn: with equal weights "
        "for Table 6's errors, and otherwise weighted by the standard errors."
    )
    claims = Claims("renin", "The renin paper", summary)
    runs = Runs(out)
    renin_fit.add_claims(claims, runs)
    renin_validation.add_claims(claims, runs)
    renin_ablations.add_claims(claims, runs)
    renin_figures.draw(claims, runs)
    return claims
