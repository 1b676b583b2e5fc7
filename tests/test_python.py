"""`pinnbio.fit` and its result, as a notebook uses them."""

import datetime as dt
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from hydra import compose, initialize_config_dir
from matplotlib.figure import Figure

import pinnbio
from pinnbio import InputError, Settings
from pinnbio.configuration.keywords import problem_and_config
from pinnbio.user_files import read_yaml
from tests.helpers import estimates

MODEL = {
    "states": {"y": {"rate": "-k*y", "initial": "y0"}},
    "parameters": {"k": 1, "y0": 1},
    "observables": {"y": "y"},
    "time_unit": "h",
}
HOURS = np.array([0, 0.5, 1, 2, 4, 6, 9, 24, 48])
VALUES = 5 * np.exp(-0.3 * HOURS)
COLUMNS = {"time": HOURS, "y": VALUES}
START = pd.Timestamp("2024-03-01")
DURATIONS = pd.to_timedelta(HOURS, unit="h")
QUICK = {"method": "nls", "seeds": 3, "intervals": "none", "quiet": True}


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.yaml").write_text(yaml.safe_dump(MODEL))
    pd.DataFrame(COLUMNS).to_csv("t.csv", index=False)


@pytest.fixture
def mice():
    """Three mice whose rates are 0.1, 0.2 and 0.3, with a little noise and one missing value."""
    mouse = np.repeat([1, 2, 3], 7)
    time = np.tile(HOURS[:7], 3)
    level = 5 * np.exp(-0.1 * mouse * time) + np.random.default_rng(0).normal(0, 0.01, len(time))
    level[3] = np.nan
    return pd.DataFrame({"mouse": mouse, "Hour": time, "level": level})


def assert_finds_the_decay(result):
    assert estimates(result) == pytest.approx({"k": 0.3, "y0": 5}, rel=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        "m.yaml",
        Path("m.yaml"),
        MODEL | {"parameters": {"k": np.float32(1), "y0": {"start": np.int64(1), "bounds": np.array([0, 9])}}},
        """
        states:
          y: {rate: -k*y, initial: y0}
        parameters: {k: 1, y0: 1}
        observables: {y: y}
        """,
        "{states: {y: {rate: -k*y, initial: y0}}, parameters: {k: 1, y0: 1}, observables: {y: y}}",
    ],
    ids=["name", "path", "mapping", "text", "line"],
)
def test_each_form_of_a_model(model):
    assert_finds_the_decay(pinnbio.fit(model, COLUMNS, **QUICK))


TABLES = {
    "name": "t.csv",
    "path": Path("t.csv"),
    "lists": {"time": list(HOURS), "y": tuple(VALUES)},
    "narrow numbers": pd.DataFrame(COLUMNS, dtype="float32"),
    "nullable numbers": pd.DataFrame({"time": [*HOURS, 50], "y": [*VALUES, pd.NA]}, dtype="Float64"),
    "masked": {"time": [*HOURS, 50], "y": np.ma.array([*VALUES, 99], mask=[0] * 9 + [1])},
    "records": np.rec.fromarrays([HOURS, VALUES], names="time,y"),
    "named index": pd.DataFrame(COLUMNS).set_index("time"),
    "index and column": pd.DataFrame(COLUMNS).set_index("time", drop=False),
    "series by date": pd.Series(VALUES, START + DURATIONS, name="y"),
    "durations": {"time": DURATIONS, "y": VALUES},
    "whole days": {"time": pd.to_timedelta([0, 1, 2], unit="D"), "y": 5 * np.exp(-7.2 * np.arange(3))},
    "late durations": {"time": DURATIONS[1:].to_numpy().astype("timedelta64[m]"), "y": VALUES[1:]},
    "Python's durations": {"time": pd.Series(DURATIONS.to_pytimedelta(), dtype=object), "y": VALUES},
    "dates": {"date": START + DURATIONS, "y": VALUES},
    "summer time": {"time": pd.Timestamp("2024-03-31", tz="Europe/Berlin") + DURATIONS, "y": VALUES},
}


@pytest.mark.parametrize("name", TABLES)
def test_each_form_of_a_table(name):
    assert_finds_the_decay(pinnbio.fit(MODEL, TABLES[name], **QUICK))


def test_the_frame_is_left_as_it_was():
    frame = pd.DataFrame({"time": DURATIONS, "y": VALUES})
    before = frame.copy()
    pinnbio.load_problem(MODEL, frame)
    pd.testing.assert_frame_equal(frame, before)


def test_dates_and_durations_in_the_model_the_settings_and_a_prediction():
    dose = {"time": START, "state": "y", "amount": "y0", "every": dt.timedelta(days=3), "count": 2}
    model = MODEL | {"states": {"y": {"rate": "-k*y", "initial": 0}}, "doses": [dose], "initial_time": START.date()}
    table = {"time": START + DURATIONS[1:], "y": VALUES[1:]}

    result = pinnbio.fit(model, table, until=np.datetime64("2024-03-05T00:00:00.000000000"), **QUICK)

    assert_finds_the_decay(result)
    assert result.predictions["time"].max() == 96
    predicted = result.predict([pd.Timestamp("2024-03-04 02:00"), pd.Timedelta(minutes=90)]).query("kind == 'state'")
    assert predicted["time"].tolist() == [1.5, 74]
    assert predicted["value"].tolist() == pytest.approx(5 * np.exp(-0.3 * np.array([1.5, 2])), rel=1e-4)


def test_true_and_false_are_a_conditions_1_and_0():
    model = MODEL | {"states": {"y": {"rate": "-k*(1 + treated)*y", "initial": "y0"}}, "conditions": ["treated"]}
    table = {"time": [*HOURS, *HOURS], "y": [*VALUES, *VALUES**2 / 5], "treated": [False] * 9 + [True] * 9}
    assert_finds_the_decay(pinnbio.fit(model, table, **QUICK))


def test_a_number_selects_rows_however_it_is_spelled():
    result = pinnbio.fit(MODEL, COLUMNS, select={"time": [0, 0.5, np.int64(2), "9.00"]}, lodo=None, **QUICK)
    assert result.problem.data.time.tolist() == [0, 0.5, 2, 9]


def test_a_plate_whose_headers_are_durations():
    plate = pd.DataFrame([VALUES, 2 * VALUES], pd.Index(["A1", "A2"], name="well"), DURATIONS)
    result = pinnbio.fit(MODEL, plate, across="time", each="well", **QUICK)
    assert result.parameters["estimate"].tolist() == pytest.approx([0.3, 5, 0.3, 10], rel=1e-5)


@pytest.mark.parametrize(
    ("model", "keywords", "typed"),
    [
        ("m.yaml", {}, []),
        ("m.yaml", {"seeds": "wide", "seeds.first": np.int64(4)}, ["seeds=wide", "seeds.first=4"]),
        ("m.yaml", {"model.parameters.k.bounds": (0.1, 2)}, ["model.parameters.k.bounds=[0.1,2]"]),
        ("m.yaml", {"holdout": {"keep": HOURS[:3]}, "lodo": "time"}, ["holdout.keep=[0,0.5,1]", "lodo=time"]),
        ("m.yaml", {"task": "evaluate"}, ["task=evaluate"]),
        ("renin", {"seeds": 4, "method": "paper", "budget": "quick"}, ["seeds=4", "method=paper", "budget=quick"]),
        (None, {"experiment": "renin/equal_weights"}, ["experiment=renin/equal_weights"]),
    ],
)
def test_keywords_mean_what_the_command_line_means(model, keywords, typed):
    data = "t.csv" if model == "m.yaml" else None
    files = [f"{key}={value}" for key, value in {"model": model, "data": data}.items() if value]
    assert problem_and_config(model, data, keywords)[1] == pinnbio.configure(*files, *typed)[1]


def test_a_saved_result_is_a_run_that_opens_and_repeats(mice, command, capsys):
    columns = {"time": "Hour", "y": "level"}
    result = pinnbio.fit(MODEL, mice, each="mouse", select={"mouse": mice["mouse"][:14]}, columns=columns, seeds=3)
    printed = " ".join(capsys.readouterr().out.split())
    assert "13 measurements" in printed
    assert "Left out: " in printed
    assert result.parameters.query("parameter == 'k'")["estimate"].tolist() == pytest.approx([0.1, 0.2], rel=0.02)

    folder = result.save("saved", figures={"formats": "svg"})

    assert (folder / "figures" / "time_courses.svg").exists()
    assert read_yaml(folder / "config.yaml")["select"]["mouse"][-1] == "2"
    pd.testing.assert_frame_equal(pinnbio.load(folder).parameters, result.parameters, check_dtype=False)
    again = command("experiment=saved/config.yaml", "report=false")
    assert again.table("parameters")["estimate"].tolist() == pytest.approx(result.parameters["estimate"].tolist())
    with pytest.raises(InputError, match="never overwrites"):
        result.save(folder)


def test_a_problem_and_its_settings_print_nothing_and_can_be_saved(capsys):
    problem = pinnbio.load_problem(MODEL, COLUMNS)
    stages = set()
    result = pinnbio.fit(problem, Settings(method="nls", seeds=3), lambda stage, share: stages.add(stage))
    assert capsys.readouterr() == ("", "")
    assert "nls" in stages
    assert pinnbio.fit(problem, settings=result.settings, seeds=4).settings == Settings(method="nls", seeds=4)

    pinnbio.load(result.save("first", report=False)).save("second", report=False)
    assert_finds_the_decay(pinnbio.load("second"))
    assert not Path("second/report.html").exists()


def test_a_result_shows_itself(mice):
    result = pinnbio.fit(MODEL | {"name": "<b>"}, mice[:7], columns={"time": "Hour", "y": "level"}, quiet=True)
    rate = estimates(result)["k"]

    assert f"k = {rate:.4g}" in repr(result)
    assert len(repr(result)) < 200
    assert "&lt;b&gt;" in result._repr_html_()
    assert "Left out: 1" in " ".join(result.summary().split())
    assert repr(result.summary()) == result.summary()
    figure = result.plot()
    assert isinstance(figure, Figure)
    assert figure._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(InputError, match=r"Did you mean 'residuals'.*time_courses"):
        result.plot("residual")


def test_a_notebook_gets_a_progress_bar_and_any_console_its_text(monkeypatch):
    console = io.TextIOWrapper(io.BytesIO(), encoding="ascii", write_through=True)
    monkeypatch.setattr(sys, "stdout", console)
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    pinnbio.fit(MODEL | {"name": "β"}, COLUMNS, method="nls", seeds=3)
    assert rb"\u03b2" in console.buffer.getvalue()
    assert b"%|" in console.buffer.getvalue()


def test_a_program_that_uses_hydra_keeps_its_own(tmp_path):
    Path("own.yaml").write_text("answer: 42")
    with initialize_config_dir(str(tmp_path), version_base="1.3"):
        assert problem_and_config("m.yaml", "t.csv", {"seeds": "wide"})[1].seeds.count == 40
        assert compose("own").answer == 42


def test_a_plain_fit_imports_nothing_heavy():
    program = (
        "import sys, pinnbio; print(pinnbio.fit('m.yaml', 't.csv', quiet=True).has_answer, "
        "{'hydra', 'matplotlib', 'torch', 'numba'} & set(sys.modules))"
    )
    root = Path(pinnbio.__file__).parents[1]
    program = f"import sys; sys.path.insert(0, {str(root)!r}); {program}"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "True set()\n"


@pytest.mark.parametrize(
    ("model", "data", "keywords", "message"),
    [
        (None, COLUMNS, {}, "needs a model"),
        (MODEL, None, {}, "needs a table"),
        (np.exp, COLUMNS, {}, "Give a model file's path"),
        ("missing.yaml", COLUMNS, {}, "Cannot read 'missing.yaml'"),
        ("states:\n  y: {rate: -y\n", COLUMNS, {}, "not valid YAML"),
        ("pathway.xml", COLUMNS, {}, "sbml: pathway.xml"),
        (MODEL, {"time": pd.period_range(START, periods=9, freq="W"), "y": VALUES}, {}, "not a whole date"),
        (MODEL, {"time": HOURS, "A1": VALUES, "A2": VALUES, "B1": VALUES}, {}, "across=well"),
        (MODEL, VALUES, {}, "mapping of columns"),
        (MODEL, {"time": HOURS, "y": VALUES[1:]}, {}, "'time' has 9 values and 'y' has 8 values"),
        (MODEL, pd.DataFrame({("time", "h"): HOURS}), {}, "several rows of headers"),
        (MODEL | {"time_unit": ""}, {"time": DURATIONS, "y": VALUES}, {}, "time_unit: h"),
        (MODEL | {"initial_time": START}, TABLES["summer time"], {}, "time zone"),
        (MODEL, COLUMNS, {"until": START}, "no single date"),
        (MODEL, COLUMNS, {"sedes": 3}, "Did you mean 'seeds'"),
        (MODEL, COLUMNS, {"draws": 99}, "would change nothing"),
        (MODEL, COLUMNS, {"model.parameters.kk.start": 2}, "no 'kk' under parameters"),
        (MODEL, COLUMNS, {"hydra.run.dir": "out"}, "result.save"),
        (MODEL, COLUMNS, {"task": "design"}, "predict and design"),
    ],
)
def test_bad_input_gets_its_remedy(model, data, keywords, message):
    with pytest.raises(InputError, match=message):
        pinnbio.fit(model, data, **keywords)
