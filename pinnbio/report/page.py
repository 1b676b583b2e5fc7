"""report.html: the summary and the figures in one file that opens offline."""

from base64 import b64encode
from collections.abc import Mapping

from jinja2 import Environment, PackageLoader

from pinnbio.report.summary import describe_input, sections
from pinnbio.study import Result


def render_page(result: Result, figures: Mapping[str, bytes], simulated: bool) -> str:
    template = Environment(loader=PackageLoader("pinnbio.report", "."), autoescape=True).get_template("page.html")
    return template.render(
        model=result.problem.model.spec,
        read=describe_input(result.problem, simulated),
        notes=result.notes,
        tables=sections(result),
        figures={name: b64encode(image).decode() for name, image in figures.items()},
    )
