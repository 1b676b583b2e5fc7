"""Nothing is lost silently: each row, column and cell of a file is used, or counted with its reason."""

import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from pinnbio import load_problem
from pinnbio.report.summary import describe_input

MODEL = {"states": {"y": {"rate": "-k*y", "initial": 10}}, "parameters": {"k": 1}, "observables": {"y": "y"}}
CELLS = st.sampled_from(["number"] * 3 + ["limit", "empty", "NA", "starred"])
EXTRA_ROWS = st.sampled_from([None] * 3 + ["empty", "comment", "mean", "unselected", "header"])


class Sheet:
    """A messy table that is written cell by cell, with a record of what should become of each."""

    def __init__(self, draw):
        self.draw = draw
        self.used = []
        self.left_out = Counter()
        self.last_value = 1000

    def cell(self, time, kind=None):
        self.last_value += 1
        kind = kind or self.draw(CELLS)
        if kind in ("number", "limit"):
            self.used.append((time, self.last_value))
        else:
            self.left_out["starred value" if kind == "starred" else "missing value"] += 1
        spellings = {"number": "{}", "limit": "<{}", "starred": "{}.*", "NA": "NA", "empty": ""}
        return spellings[kind].format(self.last_value)

    def cells(self, times, sure):
        return [self.cell(time, "number" if sure else None) for time in times]


def rows_of(sheet, shape):
    """Return the rows from the header down, and the settings that read them."""
    draw = sheet.draw
    width = draw(st.integers(2, 3))
    headers = {
        "subcolumns": ["id", "time", "y", *[draw(st.sampled_from(["y", ""]))] * (width - 1)],
        "wells": ["id", "time", *(f"A{well + 1}" for well in range(width))],
        "times": ["id", *map(str, range(1, width + 1))],
        "long": ["id", "time", "variable", "value"],
    }[shape]
    rows = [headers]
    for time in range(1, draw(st.integers(2, 5)) + 1):
        sure = time == 1
        if shape == "times":
            rows.append(["kept", *sheet.cells(range(1, width + 1), sure)])
        elif shape == "long":
            rows.append(["kept", str(time), "y", *sheet.cells([time], sure)])
            if draw(st.booleans()):
                rows.append(["kept", str(time), "z", "7"])
                sheet.left_out["other variable"] += 1
        else:
            rows.append(["kept", str(time), *sheet.cells([time] * width, sure)])
        rows += extra_rows(sheet, draw(EXTRA_ROWS), headers, shape, width)
    layout = {"select": {"id": "kept"}, "table": {"subcolumns": "replicates"}}
    layout |= {"wells": {"across": "well", "each": "well"}, "times": {"across": "time", "each": "id"}}.get(shape, {})
    return rows, layout


def extra_rows(sheet, kind, headers, shape, width):
    stacked = shape in ("wells", "times")
    numbers = ["y" if header == "variable" else "3" for header in headers[1:]]
    if kind == "comment":
        sheet.left_out["comment row"] += 1
        return [["# checked by hand"]]
    if kind == "mean":
        sheet.left_out["summary row"] += 1
        return [["Mean", *numbers]]
    if kind == "unselected":
        sheet.left_out["value not selected" if stacked else "row not selected"] += width if stacked else 1
        return [["other", *numbers]]
    if kind == "header" and not stacked:
        sheet.left_out["repeat of the header"] += 1
        return [headers]
    return [[]] if kind == "empty" else []


@settings(max_examples=80)
@given(st.data(), st.sampled_from(["subcolumns", "wells", "times", "long"]), st.sampled_from(",;\t"))
def test_everything_in_a_file_is_used_or_counted(data, shape, separator):
    sheet = Sheet(data.draw)
    rows, layout = rows_of(sheet, shape)
    if data.draw(st.booleans()):
        rows = [[*row, "remark" if row is rows[0] else "fine"] if len(row) > 1 else row for row in rows]
        sheet.left_out["unused column"] = 1
    titles = [["Run of Monday"], [], ["Operator", "AB"]][: data.draw(st.integers(0, 3))]
    sheet.left_out["row above the header"] = sum(map(bool, titles))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "t.csv")
        path.write_text("".join(separator.join(row) + "\n" for row in titles + rows))
        problem = load_problem(MODEL, path, **layout)

    assert sorted(zip(problem.data.time, problem.data.value, strict=True)) == sorted(sheet.used)
    assert {reason.split(":")[0]: count for reason, count in problem.account.left_out.items()} == +sheet.left_out
    for reason, count in problem.account.left_out.items():
        assert f"{count} ({reason})" in describe_input(problem)
