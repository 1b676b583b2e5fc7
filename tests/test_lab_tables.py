"""Plates, Prism sheets and workbooks as labs have them. The tables under faults/ are simulated."""

import json
from datetime import time, timedelta
from fractions import Fraction
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from pinnbio import InputError, Settings, fit, load, load_problem
from pinnbio.problem.groups import split
from tests.helpers import estimates

FAULTS = Path(__file__).parent / "faults"
QUICK = Settings(method="nls", baselines=[], seeds=4, intervals="none")
DECAY = {"states": {"y": {"rate": "-k*y", "initial": 10}}, "parameters": {"k": 1}, "observables": {"y": "y"}}


def fault(name, data="data.csv", model="model.yaml", **layout):
    return load_problem(FAULTS / name / model, FAULTS / name / data, **layout)


@pytest.fixture
def read(tmp_path, string_storage):
    def from_text(text, model=DECAY, **layout):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return load_problem(model, tmp_path / "t.csv", **layout)

    return from_text


@pytest.fixture
def workbook(tmp_path):
    def saved(hidden=(), **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            sheet.sheet_state = "hidden" if name in hidden else "visible"
            for row in rows:
                sheet.append(row)
        book.active = len(sheets) - 1
        book.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return saved


def points(problem):
    return list(zip(problem.data.time.tolist(), problem.data.value.tolist(), strict=True))


@pytest.mark.parametrize("file", ["data.csv", "clock.xlsx"])
def test_a_plate_readers_export(file, string_storage):
    problem = fault("plate", file, across="well", each="well")
    truth = pd.read_csv(FAULTS / "plate" / "data.csv", skiprows=17, encoding="latin-1")
    wells = split(problem)
    assert [well.labels["well"] for well in wells] == list(truth.columns[3:])
    assert problem.account.left_out == {"row above the header": 13, "unused column: 'T 600'": 1}
    np.testing.assert_allclose(wells[16].data.time, pd.to_timedelta(truth["Time"]) / pd.Timedelta(hours=1))
    np.testing.assert_array_equal(wells[16].data.value, truth["B5"])


def test_a_plate_from_the_command_line(command):
    plate = FAULTS / "plate"
    arguments = ["across=well", "each=well", "select.well=[B5,D7]", "method=nls", "intervals=none", "report=false"]
    run = command(f"model={plate / 'model.yaml'}", f"data={plate / 'clock.xlsx'}", *arguments)
    expected = json.loads((plate / "expected.json").read_text())
    assert "121 rows with 242 measurements" in run.out
    assert "1 (unused column: 'T 600')" in run.out
    table = run.table("parameters")
    assert len(table) == 8
    for row in table.itertuples():
        assert row.estimate == pytest.approx(expected[row.well][row.parameter], rel=1e-3)
    repeated = command(f"experiment={run.folder}/config.yaml").table("parameters")
    assert repeated["estimate"].tolist() == table["estimate"].tolist()


def test_wells_in_rows():
    result = fit(fault("wells_in_rows", "data.txt", across="time", each="well"), QUICK)
    rates = result.parameters.query("parameter == 'r'").set_index("well")["estimate"].to_dict()
    assert rates == pytest.approx({"A1": 0.00026165, "A2": 0.00020987, "A3": 0.00030910}, rel=2e-4)


@pytest.mark.parametrize(
    "text",
    [
        "mouse,0,1.5,3\n1,9,7,5\n2,8,6,4\n",
        "Animal ID;0 h;1,5 h;3 h\n1;9;7;5\n2;8;6;4\n",
        "Title\n\n,0:00:00,1:30:00,3:00:00,Mean\n1,9,7,5,7\n2,8,6,4,6\nMean,8.5,6.5,4.5,6.5\n",
        "sex,mouse,weight,t=0,t=1.5,t=3\nf,1,20,9,7,5\nm,2,25,8,6,4\n",
        "Cycle Nr.,1,2,3\nTime [h],0,1.5,3\nTemp. [°C],30,30,30\nA1,9,7,5\nA2,8,6,4\n\nEnd Time:,3/14/2023 17:02\n",
    ],
)
def test_spellings_of_times_across(read, text):
    problem = read(text, DECAY | {"time_unit": "h"}, across="time", each="mouse")
    assert [points(mouse) for mouse in split(problem)] == [[(0, 9), (1.5, 7), (3, 5)], [(0, 8), (1.5, 6), (3, 4)]]


def test_times_across_in_another_unit_are_refused(read):
    for text in ("well,0 min,30 min\nA1,9,7\n", "Time [s],0,600\nA1,9,7\n"):
        with pytest.raises(InputError, match="another unit"):
            read(text, DECAY | {"time_unit": "h"}, across="time", each="well")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,A1,A2\n1,9,8\n2,7,6\n", "needs times as headers"),
        ("id,early,late\n1,9,8\n2,7,6\n", "needs times as headers"),
        ("well,0,1O,20\nA1,9,8,7\n", "'1O' of column 3 is no time"),
    ],
)
def test_values_are_never_taken_for_a_header_of_times(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, across="time", each="well")


def test_headers_may_be_levels_of_a_condition(read):
    problem = read("time,0.1,,10,\n1,9,8,5,4\n2,7,6,3,\n", DECAY | {"conditions": ["dose"]}, across="dose")
    assert problem.data.conditions[:, 0].tolist() == [0.1] * 4 + [10] * 3
    assert problem.data.value.tolist() == [8, 9, 6, 7, 4, 5, 3]


def test_wells_are_never_pooled_by_accident(read):
    with pytest.raises(InputError, match="'well' splits the repeated times"):
        read("time,A1,A2\n1,9,8\n2,7,6\n", across="well")


def test_a_fault_in_a_plate_names_the_files_line_and_column(read):
    with pytest.raises(InputError, match="line 3, column 'A2': 'OVRFLW' marks a value beyond a detection limit"):
        read("time,A1,A2\n1,9,8\n2,7,OVRFLW\n", across="well", each="well")


def test_a_second_block_of_readings_must_be_chosen(read):
    text = "Time,T 600,A1,A2,A3\n1,30,9,8,7\n2,30,6,5,4\n\nGFP\nTime,T GFP,A1,A2,A3\n1,30,90,80,70\n2,30,60,50,40\n"
    with pytest.raises(InputError, match=r"table\.header_row=6"):
        read(text, across="well", replicates="well")
    for row, total in ((1, 39), (6, 390)):
        assert read(text, across="well", replicates="well", table={"header_row": row}).data.value.sum() == total


@pytest.mark.parametrize(
    ("data", "model"), [("data.txt", "model.yaml"), ("repeated.txt", "model.yaml"), ("starred.txt", "starred.yaml")]
)
def test_prism_subcolumns(data, model):
    problem = fault("prism_subcolumns", data, model, columns={"time": "Hours"})
    assert len(problem.data) == 52
    assert problem.account.left_out["starred value" if "starred" in data else "missing value"] == 2
    found = estimates(fit(problem, QUICK))
    assert [found["k_vehicle"], found["k_drug"]] == pytest.approx([0.090864, 0.029320], rel=1e-4)


@pytest.mark.parametrize(
    "text",
    [
        "time,y,,\n1,8,0.6,4\n2,4,0.4,4\n3,3.5,3,4\n",
        "time,y,\n1,8,0.6\n2,4,0.4\n3,3.5,0.3\n",
        "time,y,\n1,8,\n2,4,\n3,3.5,\n4,3,4.6\n",
    ],
)
def test_doubtful_subcolumns_stop_the_run(read, text):
    with pytest.raises(InputError, match=r"table\.subcolumns=replicates"):
        read(text)
    ignoring = read(text, table={"subcolumns": "ignore"})
    assert ignoring.data.value[:3].tolist() == [8, 4, 3.5]
    assert ignoring.account.left_out["column without a header"] >= 1
    assert len(read(text, table={"subcolumns": "replicates"}).data) > len(ignoring.data)


def test_a_mean_is_weighted_by_its_standard_error(read):
    options = {"subcolumns": "mean_sd_n"}
    assert read("time,y,,\n1,8,0.6,4\n2,4,0.3,9\n", table=options).data.sd.tolist() == pytest.approx([0.3, 0.1])
    stacked = read("time,a,,,b,,\n1,8,0.6,4,7,2,4\n", across="arm", replicates="arm", table=options).data
    assert [stacked.value.tolist(), stacked.sd.tolist()] == [[7, 8], [1, 0.3]]


def test_remarks_beside_a_column_are_no_replicates(read):
    assert read("time,y,\n1,8,cloudy\n2,4,\n").account.left_out == {"column without a header": 1}


def test_minutes_and_seconds():
    assert estimates(fit(fault("minutes_seconds", "data.txt"), QUICK))["k"] == pytest.approx(0.069756, rel=1e-4)
    with pytest.raises(InputError, match=r"line 5, column 'Time': '1:30' could be .* table\.clock=m:ss"):
        fault("minutes_seconds", "short.txt")
    assert fault("minutes_seconds", "short.txt", table={"clock": "m:ss"}).data.time[-1] == 39
    assert fault("minutes_seconds", "short.txt", table={"clock": "h:mm"}).data.time[-1] == 39 * 60


@pytest.mark.parametrize(
    ("times", "hours"),
    [
        (["0:00", "8:30", "9:15:36", "30:15"], [0, 8.5, 9.26, 30.25]),
        (["0:00", "45:00", "1:30:00"], [0, 0.75, 1.5]),
        (["00:00.0", "01:12.0"], [0, 0.02]),
        (["0:00:00", "1 day, 2:00:00"], [0, 26]),
    ],
)
def test_clock_times_of_several_kinds(read, times, hours):
    problem = read("time;y\n" + "".join(f"{one};1\n" for one in times), DECAY | {"time_unit": "h"})
    assert problem.data.time.tolist() == pytest.approx(hours)


def test_table_keys_settle_what_is_ambiguous(read):
    assert points(read("time;y\n1;1.234\n", table={"decimal": "comma"})) == [(1, 1234)]
    assert points(read("time;y\n1;1.234\n", table={"decimal": "."})) == [(1, 1.234)]
    assert points(read("time:y\n1:2\n", table={"separator": ":"})) == [(1, 2)]
    assert points(read("time,y\n5,5\ntime,y\n1,2\n", table={"header_row": 3})) == [(1, 2)]
    dates = "time,y\n01/02/2024,1\n03/02/2024,1\n"
    for date_format, days in (("d/m/y", 2), ("mm/dd/yyyy", 60), ("%m/%d/%Y", 60)):
        assert read(dates, table={"date_format": date_format}).data.time.tolist() == [0, days]
    assert read("time,y\n20240228,1\n20240301,1\n", table={"date_format": "%Y%m%d"}).data.time.tolist() == [0, 2]


def test_table_keys_on_the_command_line(command, tmp_path):
    (tmp_path / "m.yaml").write_text(json.dumps(DECAY | {"time_unit": "min"}))
    (tmp_path / "t.csv").write_text("note\ntime;y\n0:00;10,000\n1:00;5,000\n2:00;2,500\n")
    keys = ["table.clock=m:ss", "table.decimal=,", "table.separator=semicolon", "table.header_row=2"]
    run = command("model=m.yaml", "data=t.csv", *keys, "method=nls", "intervals=none", "report=false")
    assert run.estimates()["k"] == pytest.approx(np.log(2), rel=1e-4)


def test_a_subject_may_be_numbered_with_a_hash(string_storage):
    assert [mouse.name for mouse in split(fault("hash_rows", each="mouse"))] == ["mouse #1", "mouse # 2", "mouse #3"]


def test_comments_are_counted(read):
    problem = read("mouse,time,y\nA,1,5\n# A,2,99\n# by hand, twice, on Monday, late\n#checked\nA,3,2\n", each="mouse")
    assert (points(problem), problem.account.left_out) == ([(1, 5), (3, 2)], {"comment row": 3})
    assert points(read("time,y\n1,5\n#2,99\n")) == points(read("C,time,y\n.,1,5\nC,2,99\n")) == [(1, 5)]
    doubtful = "mouse,time,y\n1,1,5\n2,1,4\n#3,1,9\n"
    with pytest.raises(InputError, match=r"line 4.*table\.comments"):
        read(doubtful, each="mouse")
    assert [len(read(doubtful, each="mouse", table={"comments": one}).data) for one in (True, False)] == [2, 3]


def test_rows_of_means_are_no_subjects():
    problem = fault("mean_rows", replicates="mouse")
    assert problem.account.left_out == {"summary row: 'Mean', 'SD'": 10}
    assert estimates(fit(problem, QUICK))["k"] == pytest.approx(0.301, abs=5e-4)


def test_a_word_like_sd_is_a_name_unless_its_values_are_that_statistic(read):
    assert list(fault("sd_label").model.parameters) == ["k[Lewis]", "k[SD]", "k[Wistar]"]
    rows = "strain,time,y\na,1,4\nb,1,6\na,2,1\nb,2,5\n"
    assert len(read(rows + "SD,1,1.41\nSD,2,2.83\n", each="strain").data) == 4
    assert len(read(rows + "SD,1,5\nSD,2,3\n", each="strain").data) == 6
    assert len(read(rows + "total,1,15\ntotal,2,9\n", each="strain").data) == 6


def test_a_level_called_average_is_in_doubt(read):
    model = DECAY | {"parameters": {"k": {"start": 1, "per": "size"}}}
    text = "size,time,y\nsmall,1,4\naverage,1,5.5\nlarge,1,6\n"
    with pytest.raises(InputError, match=r"table\.summary_rows=\[\]"):
        read(text, model)
    assert [len(read(text, model, table={"summary_rows": one}).data) for one in ([], ["average"])] == [3, 2]


def test_labels_that_look_alike_are_one_level(read):
    assert list(fault("nbsp_level").model.labels["strain"].values()) == ["mutant", "wild type"]
    labels = ["Zo\u00eb 1", "Zoe\u0308 1", "Zo\u00eb  1", "\u200bZo\u00eb\u202f1"]
    text = "id,time,y\n" + "".join(f"{label},{time},1\n" for time, label in enumerate(labels))
    assert len(split(read(text, each="id"))) == 1


def test_many_zeros_under_lognormal_noise_are_refused(read):
    with pytest.raises(InputError, match=r"12 of the 54 .* <limit.*poisson.*negative_binomial"):
        fault("lognormal_zeros")
    before_the_dose = "time,y\n" + "0,0\n" * 4 + "1,5\n2,3\n"
    assert len(read(before_the_dose, DECAY | {"observables": {"y": {"value": "y", "noise": "lognormal"}}}).data) == 2


@pytest.mark.parametrize("number", [np.int64(762), np.float32(762), np.array(762.0), Fraction(762)])
def test_any_kind_of_number_is_a_fixed_initial_value(number):
    model = DECAY | {"states": {"y": {"rate": "-k*y", "initial": number}}}
    model |= {"parameters": {"k": {"start": np.float32(1), "bounds": np.array([0, 5])}}}
    problem = load_problem(model, pd.DataFrame({"time": [1, 2], "y": [5, 3]}))
    assert (list(problem.model.parameters), float(problem.model.full.initial[0])) == (["k"], 762)


def test_a_hidden_sheet_is_never_fitted_unasked(workbook):
    path = workbook(hidden=["raw"], raw=[["time", "y", "z"], [1, 9, 0]], shown=[["time", "y"], [1, 5]])
    problem = load_problem(DECAY, path)
    assert (points(problem), problem.account.left_out) == ([(1, 5)], {"hidden sheet: 'raw'": 1})
    assert points(load_problem(DECAY, path, table={"sheet": "raw"})) == [(1, 9)]


def test_one_of_several_sheets_is_chosen_by_name_or_number(workbook):
    path = workbook(first=[["time", "y"], [1, 9]], second=[["time", "y"], [1, 5]])
    with pytest.raises(InputError, match=r"table\.sheet='first'"):
        load_problem(DECAY, path)
    for sheet in ("Second", 2):
        assert points(load_problem(DECAY, path, table={"sheet": sheet})) == [(1, 5)]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (["a", 2, "#DIV/0!"], r"cell C3\): '#DIV/0!' is a spreadsheet's error"),
        (["a", 2, "=C2/2"], r"cell C3\): '=C2/2' is a formula without a saved value"),
        (["#REF!", 2, 3], r"cell A3\): '#REF!' is a spreadsheet's error"),
    ],
)
def test_a_cell_that_was_not_calculated_is_named(workbook, row, message):
    with pytest.raises(InputError, match=message):
        load_problem(DECAY, workbook(data=[["id", "time", "y"], ["a", 1, 5], row]), each="id")


def test_a_workbooks_durations(workbook):
    path = workbook(data=[["time", "y"], [time(0, 0), 9], [time(1, 30), 5], [timedelta(hours=50, seconds=36), 1]])
    assert load_problem(DECAY | {"time_unit": "h"}, path).data.time.tolist() == [0, 1.5, 50.01]
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match="not a readable"):
        load_problem(DECAY, path)


def test_a_saved_run_reads_its_table_as_its_release_did(command):
    """Release 0.2 wrote this folder. Its table has a comment, means, twin labels, zeros, `mdv` and a sub-column."""
    folder = FAULTS / "saved_table_rules"
    saved = pd.read_csv(folder / "parameters.csv")
    problem = load(folder).problem
    assert (len(problem.data), problem.data.time.max()) == (9, 180)
    repeated = command(f"experiment={folder}/config.yaml")
    twice = command(f"experiment={repeated.folder}/config.yaml")
    for run in (repeated, twice):
        assert run.table("parameters")["mouse"].tolist() == saved["mouse"].tolist()
        assert run.table("parameters")["estimate"].tolist() == pytest.approx(saved["estimate"].tolist(), rel=1e-4)
    assert command(f"experiment={folder}/config.yaml", f"data={folder}/data.csv").status != 0
