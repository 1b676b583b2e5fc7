"""The settings that say which table to read, and how."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from pinnbio.schema import Schema


def _as_list(given: Any) -> Any:
    if given is None:
        return []
    return given if isinstance(given, list | tuple) else [given]


Labels = Annotated[list[str], BeforeValidator(_as_list)]


class TableSettings(Schema):
    data: str | None = None
    columns: dict[str, str] = {}
    replicates: Labels = []
    each: Labels = []
    select: dict[str, Labels] = {}
