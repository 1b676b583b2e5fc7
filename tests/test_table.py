import numpy as np
import pandas as pd
import pytest

from pinnbio import InputError, load_problem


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
        ("time,y,y\n1,2,3\n", "could both be 'y'"),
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
