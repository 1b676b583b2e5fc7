"""What the page says under each figure. The figures themselves have no titles, so that a paper can give its own."""

from pinnbio.report.curves import MOST_OBSERVABLES, hidden_states
from pinnbio.report.groups import room_for
from pinnbio.report.overlay import MOST_OVERLAID
from pinnbio.report.roster import Roster
from pinnbio.report.style import MOST_CURVES, MOST_PANELS
from pinnbio.result import Result

OPEN_SIDE = "At an arrow, no limit was found."
RESPONSE = "The response to the dose at the last measured time, by each method."
FUNCTIONS = f"Each unknown function, with its 95% band. {OPEN_SIDE}"
PROFILES = (
    "How much worse the best fit becomes when one value is held. The data reject the values at which the curve is "
    f"above the dashed line. The bar below it is the 95% interval. {OPEN_SIDE}"
)
GATES = "The checks that each start of the main method passed."
LOSSES = "The terms of the loss, before they are weighted, while each network was trained."
HELD_OUT = "Each method's absolute error on the measurements that were left out of its fit."
RESIDUALS = "Observed minus predicted. A correct model leaves an even scatter, with 95% of it between the dashed lines."
DESIGN = "The fitted curves, with a dotted line wherever a sample should be taken."
SOLUTION = "Each state by the network, and by the solver."
SENSITIVITY = "The share of each output's variance that a parameter causes alone (first order) and with others (total)."


def _selection(count: int, most: int, things: str) -> str:
    """Return a sentence that says how many things a figure leaves out, or nothing if it has them all."""
    return f" Of the {count:,} {things}, {most} are drawn." if count > most else ""


def _bands(result: Result) -> str:
    """Return what to know of the curves of one fit, to follow a sentence on what they are."""
    text = ""
    layout = result.problem.layout
    if not (result.problem.model.spec.is_timeless or layout.each or layout.is_population):
        text = _selection(len(result.problem.data.experiments), MOST_CURVES, "experiments")
    if result.settings.intervals != "none" and result.has_answer:
        text += f" The shading is the 95% band. {OPEN_SIDE}"
    return text


def observables(result: Result, what: str) -> str:
    """Return the caption of one fit's observables, or of all groups' together. `what` says which curves they are."""
    count = len(result.problem.model.observables)
    if result.problem.layout.each:
        selection = f" A panel draws up to {MOST_OVERLAID} of them." if result.group_count > MOST_OVERLAID else ""
        return f"{what}, for the groups together.{selection}{_selection(count, MOST_PANELS, 'observables')}"
    return f"{what}.{_bands(result)}{_selection(count, MOST_OBSERVABLES, 'observables')}"


def estimates(roster: Roster) -> str:
    """Return the caption of the groups' estimates."""
    text = "Each group's estimate"
    if roster.result.settings.intervals != "none":
        text += f", with its 95% interval. {OPEN_SIDE.removesuffix('.')}"
    if roster.is_flat.any() and not roster.is_flat.all():
        text += ". The groups in which nothing changed are left out"
    return f"{text}."


def states(result: Result) -> str:
    """Return the caption of the hidden states."""
    selection = _selection(len(hidden_states(result.problem.model)), MOST_PANELS, "states")
    return f"The model's states, as the fit infers them. None was measured directly.{_bands(result)}{selection}"


def one_by_one(roster: Roster, count: int, selection: str) -> str:
    """Return the caption of groups in their own panels. `selection` says how they were chosen, if they are not all."""
    which = "Each group" if count == len(roster) else f"Of the {len(roster):,} groups, {count} {selection}"
    return f"{which}.{_bands(roster.result)}"


def rivals(best: Result) -> str:
    """Return the caption of a comparison's curves."""
    roster = Roster(best)
    return f"Each model's fit over the measurements.{_selection(len(roster), room_for(roster), 'groups')}"


def scores(left_out: str) -> str:
    """Return the caption of a comparison's criteria."""
    return f"Less is better. The held-out error comes from leaving out one {left_out} after another."
