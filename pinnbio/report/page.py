"""Text, tables and figures as one page that opens offline."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd
from jinja2 import Environment, PackageLoader


def render_page(
    title: str, lead: str, notes: Sequence[str], tables: Mapping[str, pd.DataFrame], images: Mapping[str, Path]
) -> str:
    """`images` are PNG files by caption."""
    template = Environment(loader=PackageLoader("pinnbio.report", "."), autoescape=True).get_template("page.html")
    encoded = {caption: b64encode(path.read_bytes()).decode() for caption, path in images.items()}
    return template.render(title=title, lead=lead, notes=notes, tables=tables, images=encoded)
