"""A run's figures, and those of its members and folds. A function with nothing to show returns None."""

import numpy as np
from matplotlib.figure import Figure

from pinnbio.report import curves, groups, trust
from pinnbio.report.style import COLOURS, MARKERS, MOST_PANELS, entitle, panels, plain
from pinnbio.report.text import cell
from pinnbio.result import Result

MOST_LABELS, MOST_MEMBERS = 10, 50


def losses(result: Result) -> Figure | None:
    table = result.history[result.history["kind"] == "loss"]
    if table.empty:
        return None
    method = table["method"].iloc[0]
    terms = list(table[table["method"] == method].groupby("name", sort=False))
    figure, all_axes = panels(len(terms), 4, (3.0, 2.2))
    for axes, (term, part) in zip(all_axes, terms, strict=True):
        for _, member in list(part.groupby("seed"))[:MOST_MEMBERS]:
            axes.plot(
                member["step"],
                member["value"].where(member["value"] > 0),
                color=COLOURS[method],
                alpha=0.5,
                linewidth=0.9,
            )
        scale = "log" if (part["value"] > 0).any() else "linear"
        axes.set(xlabel="step" if method == "pinn" else "epoch", ylabel=plain(str(term)), yscale=scale)
    figure.suptitle(f"Unweighted losses of each {method} member")
    return figure


def lodo(result: Result) -> Figure | None:
    if result.lodo.empty:
        return None
    spec, condition, observables = (
        result.problem.model.spec,
        str(result.settings.lodo),
        result.lodo.groupby("observable"),
    )
    figure, all_axes = panels(min(len(observables), MOST_PANELS), 2, (6.0, 3.4))
    for axes, (name, part) in zip(all_axes, observables, strict=False):
        errors = (
            part.groupby(["method", "held_out"], sort=False)["error"].mean().unstack().reindex(part["method"].unique())
        )
        errors = (
            errors.sort_index(axis=1)
            .iloc[:, :: 1 + errors.shape[1] // MOST_MEMBERS]
            .rename(columns=lambda level: plain(cell(level, 6)))
        )
        errors["mean of\ncompared"] = part[part["compared"]].groupby("method")["error"].mean(skipna=False)
        for rank, (method, row) in enumerate(errors.iterrows()):
            x = np.arange(len(row)) + 0.7 * (rank + 0.5) / len(errors) - 0.35
            label = "mean of the others" if method == "mean" else str(method)
            axes.vlines(x, 0, row, color=COLOURS[str(method)], linewidth=2)
            axes.plot(x, row, MARKERS[str(method)], color=COLOURS[str(method)], label=label)
        axes.set_xticks(range(errors.shape[1]), errors.columns, rotation=90 * (errors.shape[1] > MOST_LABELS))
        axes.set_xlabel(plain(f"held-out {condition}", spec.units.get(condition, "")))
        axes.set_ylabel(plain(f"error in {name}", spec.observables[str(name)].unit))
        axes.set_ylim(bottom=0)
    figure.suptitle("Absolute error on levels left out of the fit")
    return figure


def gates(result: Result) -> Figure | None:
    method, members = result.settings.method, result.members
    members = members[(members["method"] == method) & (members["fold"] == "all")][:MOST_MEMBERS]
    rows = {
        plain(name.removeprefix("gate.")): members[name].eq(True)
        for name in members.filter(regex=r"^gate\.").dropna(axis=1, how="all")
    }
    rows |= {"finished": members["status"] == "ok", "accepted": members["accepted"]}
    rows |= {"behind the result": members["chosen"]}
    figure, (axes,) = panels(1, 1, (2.5 + 0.35 * len(members), 1.4 + 0.32 * len(rows)))
    passed = np.array(list(rows.values()))
    for where, marker, colour, label in ((passed, "o", "#0072B2", "yes"), (~passed, "X", "#D55E00", "no")):
        check, member = np.nonzero(where)
        axes.scatter(member, check, s=70, marker=marker, color=colour, label=label)
    axes.set_xticks(range(len(members)), members["seed"].astype(str), rotation=90)
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set(xlabel="seed", ylim=(len(rows) - 0.4, -0.6))
    figure.suptitle(f"Members of {method} against the gates")
    return figure


def draw_all(result: Result) -> dict[str, Figure]:
    single = (curves.dose_response, curves.time_courses, trust.profiles, lodo, gates, losses)
    wanted = (groups.time_courses, groups.estimates) if result.problem.layout.each else single
    drawn = {draw.__name__: draw(result) for draw in (*wanted, curves.functions, trust.residuals)}
    return {name: entitle(one, one.get_suptitle(), result.problem.simulated) for name, one in drawn.items() if one}
