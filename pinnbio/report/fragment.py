"""A fit in brief, as HTML for a notebook."""

from pinnbio.report import summary
from pinnbio.report.findings import first_notes
from pinnbio.report.judgement import judge
from pinnbio.report.older import with_later_columns
from pinnbio.report.page import template
from pinnbio.report.page_tables import estimates
from pinnbio.result import Result

MOST_NOTES = 10  # which keep the display to about one screen


def html_fragment(result: Result) -> str:
    """Return the judgement, the estimates and what to distrust, as HTML that needs no script and no other file."""
    result = with_later_columns(result)
    return template("fragment.html").render(
        title=summary.title(result.problem),
        judgement=judge(result).sentence,
        tables=estimates(result),
        notes=first_notes(result, MOST_NOTES, "the result's notes"),
    )
