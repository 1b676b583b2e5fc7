import numpy as np
import pandas as pd
import pytest

from pinnbio import InputError, load_problem

pytestmark = pytest.mark.usefixtures("string_storage")


@pytest.fixture
def read(tmp_path, decay):
    def from_text(text, model=None, **layout):
        (tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_problem(model or decay[0], tmp_path / "t.csv", **layout)

    return from_text


@pytest.mark.parametrize(
    "text",
    [
        "time,y\n0,1500.5\n0.5,2\n2,-0.125\n",
        "\ufeffTime ; Y\r\n0;1500,5\r\n0,5;2\r\n2;-0,125\r\n",
        "time;y\n0;1.500,5\n0,5;2\n2;\N{MINUS SIGN}0,125\n",
        "time\ty\n2\t-1.25E-01\n0\t1500.5\n.5\t2",
        'Decay, run 3\n\ntime (h),y [mM],note\n0,"1,500.5",\n,,\n0.5,2,"a, b"\n1,NA,\n2,-0.125,\n\n',
        'time,y\n0,"1500,5"\n"0,5",2\n2,"-0,125"\n',
        "time,variable,value\n0,y,1500.5\n0,z,text\n0.5,Y,2\n2, y ,-0.125\n",
        "time y\n0 1500.5\n0.5  2\n2 -0.125\n",
    ],
)
def test_spellings_of_one_table(read, text):
    data = read(text).data
    assert (data.time.tolist(), data.value.tolist()) == ([0, 0.5, 2], [1500.5, 2, -0.125])


def test_a_workbook(tmp_path, decay):
    model, table = decay
    table.to_excel(tmp_path / "t.xlsx", index=False, startrow=2)
    np.testing.assert_allclose(load_problem(model, tmp_path / "t.xlsx").data.value, table["y"], rtol=1e-14)


def test_what_is_left_out_is_counted(read):
    problem = read("time,variable,value\n0,y,1\n1,y,\n2,y,3\n2,z,3\n3,z,4\n")
    assert problem.account.left_out == {"other variable: 'z'": 2, "missing value": 1}


def test_case_tells_two_observables_apart(read, decay):
    model = decay[0] | {"observables": {"m": "y", "M": "2*y"}}
    for text in ("time,M,m\n1,20,10\n", "time,variable,value\n1,M,20\n1,m,10\n"):
        assert read(text, model).data.value.tolist() == [10, 20]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,z\n0,1\n", "no column 'y'.*columns.y=HEADER"),
        ("day,y\n0,1\n", "no column 'time'"),
        ("time,y,Y \n", "no rows"),
        ("time,y (mg),y (g)\n1,2,3\n", "could both be 'y'"),
        ("time,y\n0,1\n1,two\n", "line 3, column 'y': 'two' is not a number"),
        ("time,y\n0,1\n,2\n", "line 3 has a value but no 'time'"),
        ('time,y\n0,"1,234"\n1,5\n', "decimal mark or a thousands separator"),
        ("time;y\n0;1.234\n1;5\n", "decimal mark or a thousands separator"),
        ("time,y\n0,1,5\n1,2,5\n", "more cells than the header"),
        ("time,y\n2003,1\n2004,2\n", "initial_time"),
    ],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_subjects_are_never_pooled_by_accident(decay):
    model, table = decay
    two = pd.concat([table.assign(mouse="a"), table.assign(mouse="b", y=2 * table["y"])])
    with pytest.raises(InputError, match="'mouse' splits the repeated times"):
        load_problem(model, two)
    assert len(load_problem(model, two, replicates="mouse").data) == 18
    assert len(load_problem(model, two.assign(mouse=np.arange(18))).data) == 18


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings_that_windows_saves(read, encoding):
    problem = read("time;Größe (µm);Maus\r\n0;1,5;Ä\r\n1;2;Ä\r\n".encode(encoding), columns={"y": "Größe"}, each="Maus")
    assert problem.data.value.tolist() == [1.5, 2]
    assert set(problem.table.cells[2]) == {"Ä"}


@pytest.mark.parametrize(
    "dates",
    [
        ("2024-02-27", "2024-03-01", "2024-03-13"),
        ("27/02/2024", "01/03/2024", "13/03/2024"),
        ("2/27/24", "3/1/24", "3/13/24"),
        ("27.02.2024", "1.3.2024", "13.03.2024"),
        ("27-Feb-24", "1-Mar-24", "13-Mar-24"),
        ("Feb 27, 2024", "March 1, 2024", "Mar 13, 2024"),
        ("2024/02/27 00:00", "2024/03/01 12:00 AM", "2024/03/13"),
        ("2024-02-27T00:00:00Z", "2024-03-01T01:00:00+01:00", "2024-03-13T00:00:00Z"),
    ],
)
def test_spellings_of_dates(read, dates):
    problem = read("Date;y\n" + "".join(f"{date};1\n" for date in dates[::-1]))
    assert problem.data.time.tolist() == [0, 3, 15]
    assert problem.account.origin == "2024-02-27"


def test_dates_count_from_the_initial_time_in_the_models_unit(read, decay):
    dose = {"time": "2024-01-08", "state": "y", "amount": 1}
    problem = read(
        "time,y\n2024-01-15,1\n2024-01-22,2\n",
        decay[0] | {"initial_time": "2024-01-01", "time_unit": "Weeks", "doses": [dose]},
    )
    assert problem.data.time.tolist() == [2, 3]
    assert problem.model.full.jumps[0].time == 1


def test_each_group_counts_from_its_own_first_date(read):
    problem = read("id,time,y\na,2024-01-01,1\na,2024-01-03,1\nb,2024-05-01,\nb,2024-05-08,1\n", each="id")
    assert problem.data.time.tolist() == [0, 2, 7]


def test_clock_times(read, decay):
    text = "time,y\n8:30,1\n1:00 PM,2\n"
    assert read(text, decay[0] | {"time_unit": "h", "initial_time": "08:00"}).data.time.tolist() == [0.5, 5]
    with pytest.raises(InputError, match="Say when they start"):
        read(text, decay[0] | {"time_unit": "h"})


def test_a_workbook_with_dates_and_limits(decay, tmp_path):
    table = pd.DataFrame(
        {"time": pd.to_datetime(["2024-03-01 00:00", "2024-03-02 12:00"]), "y": [1.234, "<0.5"], "dose": 0.5}
    )
    table.to_excel(tmp_path / "t.xlsx", index=False)
    problem = load_problem(decay[0], tmp_path / "t.xlsx", each="dose")
    assert [problem.data.time.tolist(), problem.data.value.tolist(), problem.data.censoring.tolist()] == [
        [0, 1.5],
        [1.234, 0.5],
        [0, -1],
    ]
    assert set(problem.table.cells[2]) == {"0.5"}


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        (("01/02/2024", "03/02/2024"), "day or the month first"),
        (("13/02/2024", "02/14/2024"), "not a whole date in the style"),
        (("3 March", "5 March"), "not a whole date"),
        (("2024-01-02", "5"), "not a whole date"),
        (("5", "2024-01-02"), "is a date"),
    ],
)
def test_doubtful_dates_are_refused(read, dates, message):
    with pytest.raises(InputError, match=message):
        read("time,y\n" + "".join(f"{date},1\n" for date in dates))


def test_a_file_past_a_limit_is_refused(read, decay, tmp_path):
    with pytest.raises(InputError, match="2,000,000 rows"):
        read("time,y\n" + "1,1\n" * 2_100_000)
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(300 * 10**6)
    with pytest.raises(InputError, match="200 MB"):
        load_problem(decay[0], tmp_path / "huge.csv")


@pytest.mark.parametrize(
    ("text", "layout"),
    [
        ("well,time,y\nA,1,5\nB,2,3\nTotal,3,8\n", {"replicates": "well"}),
        ("well,time,y\nA,1,5\nB,2,3\n\nMEAN:,1.5,4\nSD,0.7,1.4\n", {}),
        ("time,y\n1,5\n2,3\nAverage,4\n", {}),
        ("well,time,y\nA,1,5\nA,2,3\n,Sum,8\n", {"each": ["well"]}),
    ],
)
def test_closing_summaries_are_no_measurements(read, text, layout):
    problem = read(text, **layout)
    assert (problem.data.time.tolist(), problem.data.value.tolist()) == ([1, 2], [5, 3])
    assert any(reason.startswith("summary row") for reason in problem.account.left_out)


def test_a_subject_may_be_called_like_a_summary(read):
    assert len(read("strain,time,y\nWistar,1,5\nWistar,2,3\nSD,1,6\nSD,2,4\n", each=["strain"]).data) == 4


def test_each_measurement_knows_its_subject(read):
    rows = [(cage, mouse, time) for cage in ("b", "a") for mouse in (10, 9) for time in (1, 2)]
    text = "".join(f"{cage},{mouse},{20 + mouse},{time},{ord(cage) * mouse}\n" for cage, mouse, time in rows)
    problem = read("Cage,mouse,weight,time,y\n" + text, replicates=["cage", "mouse"])
    subjects = problem.account.subjects
    assert subjects.labels == (("a", "9"), ("a", "10"), ("b", "9"), ("b", "10"))
    assert subjects.name(1) == "Cage a, mouse 10"
    columns = subjects.columns(problem.data.subject)
    assert [ord(cage) * int(mouse) for cage, mouse in zip(*columns.values(), strict=True)] == list(problem.data.value)


def test_a_column_that_is_constant_within_a_subject_splits_no_series(read):
    text = "".join(f"{mouse},{20 + mouse},{time},{time + mouse}\n" for mouse in range(3) for time in (1, 2))
    problem = read("mouse,weight,time,y\n" + text, replicates="mouse")
    assert problem.account.left_out == {"unused column: 'weight'": 1}
    assert len(read("mouse,weight,time,y\n" + text + "0,19,1,1\n", replicates="mouse").data) == 7
