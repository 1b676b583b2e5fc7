"""What a population run hands over: curves through each peak, its shards, and simulated trials. Data are simulated."""

import numpy as np
import pandas as pd
import pytest
import yaml

from pinnbio import fit
from scripts.bench.lab_problems import oral_curve, oral_model
from tests.helpers import row
from tests.test_population import decays
from tests.test_population_runs import RANDOM

DAILY = 24.0 * np.arange(10)


def test_drawn_curves_follow_the_peak_of_every_dose():
    model = oral_model(every=24, count=10)
    model["parameters"] |= {"ka": {"start": 4, "fixed": True}, "CL": {"start": 5, "random": True}}
    random = np.random.default_rng(0)
    times = np.array([1, 6, 23, 119, 218, 239.0])
    curves = [oral_curve(times, DAILY, 4, clearance, 30) for clearance in (4, 5, 6, 8)]
    table = pd.DataFrame({"id": np.arange(4).repeat(6), "time": np.tile(times, 4), "conc": np.ravel(curves)})
    table["conc"] += random.normal(0, 0.02, len(table))
    result = fit(model, table, subjects="id", intervals="none")

    values = result.parameters.set_index("parameter")["estimate"]
    drawn = [(values["CL"], result.predictions.query("variable == 'conc'"))]
    for own in result.individuals.itertuples():
        drawn.append((own.estimate, result.individual_curves[result.individual_curves["id"] == own.id]))
    fine = np.linspace(0, 239, 20_000)
    for clearance, curve in drawn:
        exact = oral_curve(fine, DAILY, 4, clearance, values["V"])
        assert np.abs(np.interp(fine, curve["time"], curve["value"]) - exact).max() < 0.015 * exact.max()


def test_the_merged_shards_of_a_population_are_the_whole_run(command, tmp_path):
    (tmp_path / "m.yaml").write_text(yaml.safe_dump(RANDOM))
    decays(subjects=4).to_csv(tmp_path / "d.csv", index=False)
    arguments = ["model=m.yaml", "data=d.csv", "subjects=id", "lodo=id", "intervals=wald", "report=false"]
    whole = command(*arguments)
    assert command(*arguments, "shards=3", "hydra.run.dir=parts").status == 0
    merged = command("merge=parts")
    for name in ("parameters", "individuals", "lodo", "members", "vpc"):
        pd.testing.assert_frame_equal(merged.table(name), whole.table(name))


def test_a_simulated_trial_has_the_studys_detection_limit(command, tmp_path):
    (tmp_path / "m.yaml").write_text(yaml.safe_dump(RANDOM))
    table = decays()
    table["y"] = table["y"].astype(object).mask(table["y"] < 1.5, "<1.5")
    table.to_csv(tmp_path / "d.csv", index=False)
    run = command("model=m.yaml", "data=d.csv", "subjects=id", "intervals=none", "report=false")
    cells = command("task=simulate", f"run={run.folder}", "simulate.subjects.id=400").table("data")["y"]
    is_censored = cells == "<1.5"
    assert cells[~is_censored].astype(float).min() >= 1.5
    assert is_censored.mean() == pytest.approx((table["y"] == "<1.5").mean(), abs=0.05)


def test_a_part_of_the_noise_that_may_be_zero_has_no_linear_lower_limit():
    """The simulated noise is proportional, so its additive part is 0."""
    model = RANDOM | {"observables": {"y": {"value": "y", "sd_formula": "add + prop*y"}}}
    model["parameters"] = RANDOM["parameters"] | {"add": 0.1, "prop": 0.1}
    for table in (decays(2), decays(4)):  # The first estimate is all but 0, and the second is a third of its error.
        linear = row(fit(model, table, subjects="id", intervals="wald"), "add")
        profiled = row(fit(model, table, subjects="id"), "add")
        assert linear["verdict"] == profiled["verdict"] == "one_sided"
        assert linear["high"] == pytest.approx(profiled["high"], rel=0.02)
