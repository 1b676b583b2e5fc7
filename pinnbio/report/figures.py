"""Which figures a fit has. Each function returns None if it has nothing to show."""

from matplotlib.figure import Figure

from pinnbio.report import curves, groups, members, trust
from pinnbio.report.style import entitle
from pinnbio.result import Result

OF_ONE_FIT = {
    "dose_response": curves.dose_response,
    "time_courses": curves.time_courses,
    "profiles": trust.profiles,
    "lodo": trust.lodo,
    "gates": members.gates,
    "losses": members.losses,
    "functions": curves.functions,
    "residuals": trust.residuals,
}
OF_GROUPS = {
    "time_courses": groups.time_courses,
    "estimates": groups.estimates,
    "functions": curves.functions,
    "residuals": trust.residuals,
}


def draw_all(result: Result) -> dict[str, Figure]:
    """Return a fit's figures, by the stems of their files."""
    drawers = dict(OF_GROUPS if result.problem.layout.each else OF_ONE_FIT)
    if result.problem.model.spec.is_timeless:  # Its only curves run along the dose.
        drawers["dose_response"] = drawers.pop("time_courses")
    figures = {}
    for name, draw in drawers.items():
        figure = draw(result)
        if figure is not None:
            figures[name] = entitle(figure, figure.get_suptitle(), result.problem.simulated)
    return figures
