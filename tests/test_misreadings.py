"""Tables that were once read wrongly without a word, or refused without need."""

import numpy as np
import pandas as pd
import pytest

import pinnbio
from pinnbio import InputError, load_problem
from tests.helpers import estimates

DECAY = {"states": {"y": {"rate": "-k*y", "initial": 5}}, "parameters": {"k": 1}, "observables": {"y": "y"}}
URINE = {
    "states": {"body": {"rate": "-k*body", "initial": 100}, "total": {"rate": "f*k*body", "initial": 0}},
    "parameters": {"k": 0.1, "f": 0.3},
    "observables": {"urine": {"value": "total", "increments": True}},
}


@pytest.fixture
def read(tmp_path):
    def read_text(model, text, **settings):
        (tmp_path / "table.csv").write_text(text)
        return load_problem(model, tmp_path / "table.csv", **settings)

    return read_text


@pytest.mark.parametrize("notes", [("", '"cloudy', "", ""), ("cloudy", '"', '"', "")])
def test_a_quotation_mark_may_not_swallow_rows(read, notes):
    rows = [f"{time},{5 - time},{note}" for time, note in enumerate(notes)]
    with pytest.raises(InputError, match="line 3 has a quotation mark"):
        read(DECAY, "\n".join(["time,y,note", *rows]))


def test_a_remark_may_have_several_lines(read):
    assert len(read(DECAY, 'time,y,note\n0,5,"cloudy,\nthen clear, dry"\n1,4,\n').data) == 2


def test_clock_times_need_their_dates_in_the_same_column(read):
    model = DECAY | {"time_unit": "h", "initial_time": "08:00"}
    with pytest.raises(InputError, match="their days in the column 'date'"):
        read(model, "date,time,y\n2024-03-01,08:00,5\n2024-03-02,08:05,4\n2024-03-03,08:15,3\n")
    with pytest.raises(InputError, match="their days in the column 'Day'"):
        read(model, "Day,time,y\n1,08:00,5\n1,18:05,4\n2,08:15,3\n")
    elapsed = "date,time,y\n2024-03-01,0:00,5\n2024-03-01,10:00,4\n2024-03-02,20:00,3\n"
    assert read(DECAY | {"time_unit": "h"}, elapsed).data.time.tolist() == [0, 10, 20]


def test_subjects_under_any_header_keep_their_own_doses(read):
    model = DECAY | {"states": {"y": {"rate": "-k*y", "initial": 0}}}
    with pytest.raises(InputError, match="several subjects in 'pig'"):
        read(model, "pig,time,amt,y\na,0,100,\nb,0,50,\na,2,,5\nb,3,,5\n")
    periods = "period,time,evid,amt,y\n1,0,1,100,\n1,2,0,,5\n2,0,4,50,\n2,3,0,,5\n"
    assert len(read(model, periods).doses) == 2


def test_subjects_in_merged_cells_are_not_one_subject(read):
    with pytest.raises(InputError, match="line 3 has no 'mouse'"):
        read(DECAY, "mouse,time,y\na,0,5\n,1,4\n,2,3\nb,0,5\n,1,3\n,2,2\n", replicates="mouse")


@pytest.mark.parametrize("header", ["Days", "time_min", "Time (d)"])
def test_a_header_may_not_name_another_unit_of_time(read, header):
    with pytest.raises(InputError, match="another unit"):
        read(DECAY | {"time_unit": "h"}, f"{header},y\n0,5\n1,4\n", columns={"time": header})


def test_each_subjects_increments_count_from_its_own_sample_before():
    def total(time):
        return 60 * (1 - np.exp(-0.2 * time))

    periods = {"a": 2, "b": 4}
    rows = [(one, end, total(end) - total(end - gap)) for one, gap in periods.items() for end in range(gap, 25, gap)]
    table = pd.DataFrame(rows, columns=["id", "time", "urine"])
    result = pinnbio.fit(URINE, table, replicates="id", intervals="none", baselines=[], quiet=True)
    assert estimates(result) == pytest.approx({"k": 0.2, "f": 0.6}, rel=1e-5)


def test_weekly_increments_among_daily_rows_need_their_window():
    day = np.arange(1, 29)
    table = {"time": day, "urine": np.where(day % 7 == 0, 10, np.nan), "temperature": 20}
    with pytest.raises(InputError, match="window"):
        load_problem(URINE, table)


def test_levels_that_are_numbers_come_in_their_order(read):
    model = DECAY | {"parameters": {"k": {"start": 1, "per": "dose"}}}
    text = "time,dose,y\n1,10,1\n1,2.5,2\n1,1,3\n1,0.5,4\n"
    assert list(read(model, text).model.parameters) == ["k[0.5]", "k[1]", "k[2.5]", "k[10]"]
    assert list(read(model, text, table={"rules": "0.2"}).model.parameters) == ["k[1]", "k[10]", "k[0.5]", "k[2.5]"]


@pytest.mark.parametrize("levels", [["1E5", "08"], [1e5, 8]])
def test_labels_that_look_like_numbers_survive_saving(levels, tmp_path):
    model = DECAY | {"parameters": {"k": {"start": 1, "per": "cage"}}, "levels": {"cage": levels}}
    table = {"time": [1, 2, 1, 2], "cage": ["08", "08", "1E5", "1E5"], "y": 5 * np.exp([-1, -2, -2, -4])}
    result = pinnbio.fit(model, table, intervals="none", baselines=[], quiet=True)
    opened = pinnbio.load(result.save(tmp_path / "fit", report=False))
    assert list(opened.problem.model.parameters) == list(result.problem.model.parameters)
    assert opened.predict([1], {"cage": 8})["value"][0] == pytest.approx(5 / np.e)


def test_a_range_of_dates_is_no_date(read):
    with pytest.raises(InputError, match="not a whole date"):
        read(DECAY, "time,y\n2024-01-01/2024-01-07,5\n2024-01-08/2024-01-14,4\n")


@pytest.mark.parametrize(("levels", "codes"), [({}, [0, 1]), ({"fed": [True, False]}, [1, 0])])
def test_true_and_false_are_a_condition(read, levels, codes):
    data = read(DECAY | {"conditions": "fed", "levels": levels}, "time,fed,y\n1,FALSE,3\n1,TRUE,4\n").data
    assert data.conditions[data.value.argsort(), 0].tolist() == codes


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("states: {y: -k*y}", "Write {rate: -k.y, initial: 1}"),
        ("parameters: {k:1}", "a space after the colon"),
        ("parameters: {k: 0,5}", "numbers without commas"),
        ("constants: {a: 1/3}", "under 'definitions'"),
        ("definitions: {a: e^2}", r"exp\(x\)"),
        ("definitions: {a: 2*time}", "called t"),
        ("definitions: {a: dy/dt = 2}", "right side"),
        ("constants: {a: !!int x}", "not valid YAML"),
    ],
)
def test_a_slip_in_a_model_file_gets_its_remedy(text, advice):
    with pytest.raises(InputError, match=advice):
        load_problem(f"{text}\nobservables: {{y: t}}", {"time": [1, 2], "y": [1, 2]})


def test_a_culture_is_diluted_every_day():
    model = {
        "states": {"y": {"rate": "r*y", "initial": 1}},
        "parameters": {"r": 0.3, "dilution": 3},
        "events": {"time": 24, "every": 24, "count": 3, "set": {"y": "y/dilution"}},
        "observables": {"y": "y"},
    }
    time = np.arange(0.0, 109, 6)
    table = {"time": time, "y": np.exp(0.1 * time) / 10 ** np.minimum(time // 24, 3)}
    result = pinnbio.fit(model, table, intervals="none", baselines=[], quiet=True)
    assert estimates(result) == pytest.approx({"r": 0.1, "dilution": 10}, rel=1e-5)
    assert result.metrics["ode_mismatch"].max() < 1e-5
