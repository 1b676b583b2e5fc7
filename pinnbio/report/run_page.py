"""A fit's report.html."""

from pinnbio.errors import listed
from pinnbio.report import (
    captions,
    curves,
    forest,
    groups,
    members,
    page_tables,
    population_checks,
    population_page,
    responses,
    summary,
    trust,
)
from pinnbio.report.figures import fitted_curves
from pinnbio.report.findings import first_notes
from pinnbio.report.group_table import MOST_PARAMETERS, group_table
from pinnbio.report.judgement import judge
from pinnbio.report.older import with_later_columns
from pinnbio.report.page import MOST_ROWS, Page, Section, folded, plots
from pinnbio.report.population_curves import typical_states
from pinnbio.report.posterior_page import posterior_section
from pinnbio.report.provenance import data_section, model_section, settings_section
from pinnbio.report.roster import Roster
from pinnbio.report.words import with_headers
from pinnbio.result import Result

POOREST_NAMED = 3


def _summary(result: Result) -> Section:
    sentences = summary.verdict(result)
    roster = Roster(result)
    if len(roster) > POOREST_NAMED:
        poorest = [f"{roster.names[group]} (R² {roster.r2[group]:.3g})" for group in roster.poorest(POOREST_NAMED)]
        if poorest:
            sentences.append(f"The poorest fits: {'; '.join(poorest)}.")
    return Section("Summary", [" ".join(sentences)] if sentences else [])


def _distrust(result: Result) -> Section:
    return Section("What to distrust", bullets=first_notes(result, MOST_ROWS))


def _estimates(result: Result) -> Section:
    tables = page_tables.estimates(result) | page_tables.contrasts(result)
    if result.problem.layout.each:
        drawn = plots("estimates", captions.estimates(Roster(result)), forest.estimates(result))
        return Section(
            "Estimates", tables=tables, plots=drawn, folded=folded("contrasts", with_headers(result.contrasts))
        )
    optima = folded("estimates at each fit that is about as good", with_headers(result.optima))
    return Section("Estimates", tables=tables, folded=optima)


def _fits(result: Result) -> Section:
    is_timeless = result.problem.model.spec.is_timeless
    caption = captions.observables(result, "The fitted curves over the measurements")
    if result.problem.layout.is_population and not result.problem.layout.each:
        caption = population_page.typical_caption(result)
    drawn = plots("dose_response" if is_timeless else "time_courses", caption, fitted_curves(result))
    if not (is_timeless or result.problem.layout.each):
        drawn += plots("dose_response", captions.RESPONSE, responses.dose_response(result))
    return Section("Fits", plots=drawn + plots("functions", captions.FUNCTIONS, responses.functions(result)))


def _groups(result: Result) -> Section:
    if not result.problem.layout.each:
        return Section("Groups")
    text = []
    left_out = list(result.parameters["parameter"].unique()[MOST_PARAMETERS:])
    if left_out:
        text.append(f"There is no room here for {listed(left_out, 3)}, which are in parameters.csv.")
    return Section("Groups", text, groups=group_table(Roster(result)))


def _groups_one_by_one(result: Result) -> Section:
    if not result.problem.layout.each:
        return Section("Each group's fit")
    roster = Roster(result)
    room = groups.room_for(roster)
    has_all = room == len(roster)
    shown = list(range(room)) if has_all else roster.poorest(room)
    figure = groups.one_by_one(roster, shown, result.answer_rows("predictions"), result.answer_rows("residuals"))
    drawn = plots("groups", captions.one_by_one(roster, len(shown), "with the lowest R²"), figure)
    return Section("Each group's fit" if has_all else "The poorest fits", plots=drawn)


def _hidden_states(result: Result) -> Section:
    if result.problem.layout.is_population and not result.problem.layout.each:
        return Section("Hidden states", plots=plots("states", population_page.STATES, typical_states(result)))
    figure = None if result.problem.layout.each else curves.state_panels(result, result.answer_rows("predictions"))
    return Section("Hidden states", plots=plots("states", captions.states(result), figure))


def _profiles(result: Result) -> Section:
    figure = None if result.problem.layout.each else trust.profiles(result)
    return Section("Profiles", plots=plots("profiles", captions.PROFILES, figure))


def _residuals(result: Result) -> Section:
    tables = summary.checks(result) | page_tables.noise(result)
    if result.problem.layout.is_population:
        drawn = plots("residuals", population_page.RESIDUALS, population_checks.residuals(result))
        return Section("Residuals", tables=tables, plots=drawn)
    return Section("Residuals", tables=tables, plots=plots("residuals", captions.RESIDUALS, trust.residuals(result)))


def _cross_validation(result: Result) -> Section:
    figure = None if result.problem.layout.each else trust.lodo(result)
    tables = page_tables.held_out(result)
    return Section("Cross-validation", tables=tables, plots=plots("lodo", captions.HELD_OUT, figure))


def _search(result: Result) -> Section:
    drawn = []
    if not result.problem.layout.each:
        drawn += plots("gates", captions.GATES, members.gates(result))
        drawn += plots("losses", captions.LOSSES, members.losses(result))
    return Section("Methods", tables=page_tables.methods(result) | page_tables.starts(result), plots=drawn)


def _model(result: Result) -> Section:
    return model_section(result.problem.model.spec)


def _data(result: Result) -> Section:
    return data_section(result.problem)


# The page's sections, in order. Each function returns an empty one if it has nothing to show.
SECTIONS = (
    _summary,
    _distrust,
    _estimates,
    _fits,
    population_page.checks_section,
    population_page.subjects_section,
    population_page.subject_table_section,
    _groups,
    _groups_one_by_one,
    _hidden_states,
    _profiles,
    posterior_section,
    _residuals,
    _cross_validation,
    _search,
    _model,
    _data,
    settings_section,
)


def run_page(result: Result) -> Page:
    """Return a fit's page, with its figures drawn."""
    result = with_later_columns(result)
    sections = [section(result) for section in SECTIONS]
    return Page(result.problem.model.spec.name, sections, judge(result), result.problem.simulated)
