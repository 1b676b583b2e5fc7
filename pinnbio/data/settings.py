"""The settings that say which table to read, and how."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import PositiveInt, field_validator

from pinnbio.schema import Schema, Texts

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "pipe": "|", "space": " "}
DECIMAL_MARKS = {"point": ".", "comma": ","}

Clock = Literal["h:mm", "m:ss"]


class TableOptions(Schema):
    """The keys `table.*`. Each states something that would otherwise be guessed, or refused as ambiguous."""

    sheet: str | None = None  # its name, or its number
    header_row: PositiveInt | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    clock: Clock | None = None
    subcolumns: Literal["replicates", "mean_sd_n", "ignore"] | None = None
    comments: bool | None = None  # whether rows that begin with '#' are left out
    summary_rows: Texts | None = None  # the labels of the rows that sum up others
    doses: bool | None = None
    rules: Literal["0.2", "0.3"] = "0.3"  # a saved run is always read by the rules of the release that wrote it

    @property
    def first_rules(self) -> bool:
        """Whether the table belongs to a run of release 0.2 or earlier, whose numbers must not change."""
        return self.rules == "0.2"

    @field_validator("separator")
    @classmethod
    def _one_character(cls, given: str | None) -> str | None:
        if given is None:
            return None
        separator = SEPARATORS.get(given, given)
        if len(separator) != 1 or separator in '"\r\n':
            raise ValueError(f"'{given}' is no separator. Give comma, semicolon, tab, space or one character.")
        return separator

    @field_validator("decimal", "rules", mode="before")
    @classmethod
    def _as_text(cls, given: Any) -> Any:
        return None if given is None else DECIMAL_MARKS.get(str(given), str(given))


class TableSettings(Schema):
    """The table, its headers, its rows to keep, and what to do with its subjects."""

    data: str | None = None
    columns: dict[str, str] = {}
    replicates: Texts = []
    subjects: Texts = []
    each: Texts = []
    select: dict[str, Texts] = {}
    across: str | None = None
    table: TableOptions = TableOptions()


def with_rules_of_its_release(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return a config as it was read from a file, with `table.rules` set if release 0.2 or earlier saved it.

    A run saves every setting, and those releases had no `table`.
    """
    was_saved = {"task", "columns", "replicates", "each", "select"} <= config.keys()
    if was_saved and "table" not in config:
        return {**config, "table": {"rules": "0.2"}}
    return dict(config)
