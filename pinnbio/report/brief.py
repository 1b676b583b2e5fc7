"""A fit in one short line, for Python's prompt."""

from pinnbio.errors import listed
from pinnbio.report.findings import notes
from pinnbio.report.text import cell, counted
from pinnbio.result import Result

MOST_ESTIMATES = 4  # which keeps the line under about 200 characters


def in_brief(result: Result) -> str:
    """Name the model, the size of the data and the first estimates, and count the notes."""
    problem = result.problem
    kind = "simulated measurement" if problem.simulated else "measurement"
    opening = f"'{problem.model.spec.name}' on {counted(len(problem.data), kind)}"
    if problem.layout.each:
        opening += f" in {counted(result.group_count, 'group')}"
    parts = [opening]
    if not result.has_answer:
        parts.append("no answer")
    elif not problem.layout.each and len(result.parameters):
        rows = result.parameters.itertuples()
        parts.append(listed([_estimate(row.parameter, row.estimate, row.verdict) for row in rows], MOST_ESTIMATES))
    note_count = len(notes(result))
    if note_count:
        parts.append(f"{counted(note_count, 'note')} in summary()")
    return "; ".join(parts)


def _estimate(name: str, value: float, verdict: str) -> str:
    """Give an estimate, unless the data leave it open, when the number would mislead."""
    if verdict == "unfinished":
        return f"{name} without confirmed limits"
    if verdict in ("one_sided", "not_identifiable"):
        return f"{name} undetermined"
    return f"{name} = {cell(value)}"
