"""Simulated problems of the kinds that laboratories bring. Each model starts at the values behind its data."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from pinnbio import Problem, load_problem
from pinnbio.shapes import Floats
from scripts.bench.problems import SEVEN_TIMES, meal_curve, meal_model, model_of, solved

BLOOD_SAMPLES = np.array([0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 24])  # in hours
ORAL = {"gut": "-ka*gut", "central": "ka*gut - CL/V*central"}
ORAL_VALUES = {"ka": 1.2, "CL": 3.0, "V": 30.0}
ORAL_DOSE = 100.0
FOURTEEN_DOSES = {"every": 12, "count": 14}


def _with_noise(clean: Any, sd: float) -> Floats:
    return np.asarray(clean) + np.random.default_rng(0).normal(0, sd, np.shape(clean))


def _with_log_noise(clean: Any, sd: float) -> Floats:
    return np.exp(_with_noise(np.log(clean), sd))


def _logged(formula: str) -> dict[str, str]:
    return {"value": formula, "noise": "lognormal"}


def oral_model(**dose: Any) -> dict[str, Any]:
    """Return a model of one compartment with first-order absorption, whose dose has these further keys."""
    model = model_of(ORAL, [0, 0], dict(ORAL_VALUES), {"conc": "central/V"})
    model["doses"] = [{"time": 0, "state": "gut", "amount": ORAL_DOSE, **dose}]
    return model


def oral_curve(times: Floats, dose_times: Any, ka: float, CL: float, V: float) -> Floats:
    """Return the concentration under `oral_model`, as a sum of Bateman functions."""
    elapsed = np.maximum(times[:, None] - np.asarray(dose_times), 0)
    ke = CL / V
    shapes = np.exp(-ke * elapsed) - np.exp(-ka * elapsed)
    return np.asarray(ORAL_DOSE / V * ka / (ka - ke) * shapes.sum(axis=1))


def oral_dose() -> Problem:
    conc = _with_noise(oral_curve(BLOOD_SAMPLES, [0], **ORAL_VALUES), 0.1)
    return load_problem(oral_model(), pd.DataFrame({"time": BLOOD_SAMPLES, "conc": conc}))


def fourteen_doses_table() -> pd.DataFrame:
    times = np.array([1, 2, 4, 8, 12, 36, 60, 84, 108, 132, 156, 157, 158, 160, 164, 168, 180.0])
    conc = _with_noise(oral_curve(times, 12 * np.arange(14), **ORAL_VALUES), 0.1)
    return pd.DataFrame({"time": times, "conc": conc})


def fourteen_doses() -> Problem:
    return load_problem(oral_model(**FOURTEEN_DOSES), fourteen_doses_table())


def lagged_dose() -> Problem:
    model = oral_model(time="lag")
    model["parameters"]["lag"] = 0.7
    conc = _with_noise(oral_curve(BLOOD_SAMPLES, [0.7], **ORAL_VALUES), 0.05)
    return load_problem(model, pd.DataFrame({"time": BLOOD_SAMPLES, "conc": conc}))


def infusion() -> Problem:
    rates = {"central": "-(CL + Q)/V*central + Q/W*tissue", "tissue": "Q/V*central - Q/W*tissue"}
    values = {"CL": 5.0, "V": 10.0, "Q": 8.0, "W": 40.0}
    during = solved(rates | {"central": rates["central"] + " + 50"}, [0, 0], values, BLOOD_SAMPLES[BLOOD_SAMPLES <= 2])
    after = solved(rates, during[list(rates)].iloc[-1].tolist(), values, BLOOD_SAMPLES[BLOOD_SAMPLES > 2] - 2)
    conc = _with_log_noise(np.append(during["central"], after["central"]) / values["V"], 0.08)
    model = model_of(rates, [0, 0], values, {"conc": _logged("central/V")})
    model["doses"] = [{"time": 0, "state": "central", "amount": 100, "duration": 2}]
    return load_problem(model, pd.DataFrame({"time": BLOOD_SAMPLES, "conc": conc}))


def saturable_elimination() -> Problem:
    rates = {"drug": "-Vmax*drug/(Km*V + drug)"}
    values = {"Vmax": 12.0, "Km": 4.0, "V": 20.0}
    table = pd.concat(solved(rates, [dose], values, BLOOD_SAMPLES).assign(dose=dose) for dose in (30, 100, 400))
    table["conc"] = _with_log_noise(table.pop("drug") / values["V"], 0.1)
    model = model_of(rates, ["dose"], values, {"conc": _logged("drug/V")})
    return load_problem(model | {"conditions": ["dose"]}, table)


def indirect_response() -> Problem:
    rates = {"drug": "-0.2*drug", "marker": "kout*base*(1 - drug^n/(IC50^n + drug^n)) - kout*marker"}
    values = {"kout": 0.4, "base": 100.0, "IC50": 5.0, "n": 1.5}
    times = np.array([1, 2, 4, 8, 12, 18, 24.0])
    table = pd.concat(solved(rates, [dose, 100], values, times).assign(dose=dose) for dose in (3, 20, 150))
    table["marker"] = _with_noise(table["marker"], 3)
    model = model_of(rates, ["dose", "base"], values, {"marker": "marker"})
    return load_problem(model | {"conditions": ["dose"]}, table.drop(columns="drug"))


def _logistic_growth(last_hour: float) -> Problem:
    rates = {"OD": "r*OD*(1 - OD/K)"}
    values = {"r": 0.6, "K": 1.2, "OD0": 0.02}
    table = solved(rates, [values["OD0"]], values, np.linspace(0, last_hour, 25))
    table["OD"] = _with_noise(table["OD"], 0.005)
    return load_problem(model_of(rates, ["OD0"], values, {"OD": "OD"}), table)


def growth_with_lag() -> Problem:
    """Return Baranyi's model of a culture, whose hidden state is its readiness to grow."""
    rates = {"cells": "mu*ready*cells*(1 - cells/K)", "ready": "mu*ready*(1 - ready)"}
    values = {"mu": 0.8, "K": 2e9, "N0": 1e4, "ready0": 0.02}
    table = solved(rates, [values["N0"], values["ready0"]], values, np.linspace(0, 30, 16))
    table["cells"] = _with_log_noise(table["cells"], 0.2)
    model = model_of(rates, ["N0", "ready0"], values, {"cells": _logged("cells")})
    return load_problem(model, table.drop(columns="ready"))


def growth_per_diet() -> Problem:
    days = np.linspace(3, 30, 8)
    tables = [
        pd.DataFrame({"time": days, "diet": diet, "volume": 2000 * (20 / 2000) ** np.exp(-rate * days)})
        for diet, rate in {"chow": 0.1, "fat": 0.14, "lean": 0.07, "sugar": 0.12}.items()
    ]
    table = pd.concat(tables)
    table["volume"] = _with_log_noise(table["volume"], 0.12)
    parameters = {"a": {"start": 0.1, "per": "diet"}, "K": 2000, "V0": 20}
    return load_problem(model_of({"X": "a*X*log(K/X)"}, ["V0"], parameters, {"volume": _logged("X")}), table)


def monod_batch() -> Problem:
    rates = {"cells": "mu*cells*sugar/(Ks + sugar)", "sugar": "-mu/Y*cells*sugar/(Ks + sugar)"}
    values = {"mu": 0.5, "Ks": 2.0, "Y": 0.4}
    table = solved(rates, [0.05, 10], values, np.arange(1.0, 17))
    table[list(rates)] = _with_noise(table[list(rates)], 0.1)
    return load_problem(model_of(rates, [0.05, 10], values, {"cells": "cells", "sugar": "sugar"}), table)


def weekly_cases() -> Problem:
    rates = {"S": "-beta*S*I/1e5", "E": "beta*S*I/1e5 - E/3", "I": "E/3 - I/4", "cases": "seen*E/3"}
    values = {"beta": 0.45, "seen": 0.2, "I0": 10.0}
    table = solved(rates, [1e5, 0, values["I0"], 0], values, np.linspace(7, 168, 24))
    means = np.diff(table["cases"], prepend=0)
    size = 25
    table["cases"] = np.random.default_rng(0).negative_binomial(size, size / (size + means))
    observables = {"cases": {"value": "cases", "noise": "negative_binomial", "increments": True}}
    return load_problem(model_of(rates, [1e5, 0, "I0", 0], values, observables), table[["time", "cases"]])


def small_outbreak() -> Problem:
    rates = {"S": "-beta*S*I/120", "I": "beta*S*I/120 - gamma*I"}
    values = {"beta": 1.1, "gamma": 0.4, "I0": 1.0}
    table = solved(rates, [120, values["I0"]], values, np.arange(1.0, 21))
    table["ill"] = np.random.default_rng(0).poisson(table["I"])
    model = model_of(rates, [120, "I0"], values, {"ill": {"value": "I", "noise": "poisson"}})
    return load_problem(model, table[["time", "ill"]])


def viral_load() -> Problem:
    """Return an infection that runs out of target cells, with titres below 30 censored."""
    rates = {"target": "-b*target*virus", "infected": "b*target*virus - d*infected", "virus": "p*infected - 10*virus"}
    values = {"b": 2e-5, "d": 2.0, "p": 0.015}
    table = solved(rates, [4e8, 0, 1], values, np.arange(0.5, 10, 0.5))
    titres = _with_log_noise(table["virus"], 0.4)
    table["titre"] = [f"{titre:.6g}" if titre >= 30 else "<30" for titre in titres]
    return load_problem(model_of(rates, [4e8, 0, 1], values, {"titre": _logged("virus")}), table[["time", "titre"]])


def reporter_protein() -> Problem:
    """Return a fluorescent reporter, whose mRNA and immature form are hidden."""
    rates = {"mRNA": "-decay*mRNA", "dark": "made*mRNA - ripen*dark", "bright": "ripen*dark - loss*bright"}
    values = {"decay": 0.3, "made": 500.0, "ripen": 1.5, "loss": 0.04}
    table = solved(rates, [1, 0, 0], values, np.linspace(0.5, 30, 40))
    table["bright"] = _with_noise(table["bright"], 15)
    return load_problem(model_of(rates, [1, 0, 0], values, {"bright": "bright"}), table[["time", "bright"]])


def robertson() -> Problem:
    rates = {"A": "-k1*A + k3*B*C", "B": "k1*A - k2*B^2 - k3*B*C", "C": "k2*B^2"}
    values = {"k1": 0.04, "k2": 3e7, "k3": 1e4}
    table = solved(rates, [1, 0, 0], values, np.geomspace(1e-3, 1e4, 15))
    table[list(rates)] = _with_log_noise(table[list(rates)], 0.05)
    return load_problem(model_of(rates, [1, 0, 0], values, {name: _logged(name) for name in rates}), table)


def fast_binding() -> Problem:
    """Return an enzyme that binds far faster than it turns over, so that only a ratio of two rates is determined."""
    binding = "(kon*(0.1 - bound)*free - koff*bound)"
    rates = {"free": f"-{binding}", "bound": f"{binding} - kcat*bound", "product": "kcat*bound"}
    values = {"kon": 200.0, "koff": 600.0, "kcat": 4.0}
    times = np.linspace(4, 60, 10)
    table = pd.concat(solved(rates, [level, 0, 0], values, times).assign(substrate=level) for level in (2, 12))
    table["product"] = _with_noise(table["product"], 0.1)
    model = model_of(rates, ["substrate", 0, 0], values, {"product": "product"})
    return load_problem(model | {"conditions": ["substrate"]}, table[["time", "substrate", "product"]])


def meal() -> Problem:
    """Return the amino-acid model, which has a signed parameter, on seven samples."""
    values = {"lambda": 0.03, "AUC": 20000.0, "C_target": 120.0, "C_delta": -15.0}
    model = meal_model("normal")
    for name, value in values.items():
        model["parameters"][name]["start"] = value
    conc = _with_noise(meal_curve(SEVEN_TIMES, *values.values()), 6)
    return load_problem(model, pd.DataFrame({"time": SEVEN_TIMES, "C": conc}))


LAB_PROBLEMS: dict[str, Callable[[], Problem]] = {
    "oral dose": oral_dose,
    "14 oral doses": fourteen_doses,
    "lagged dose": lagged_dose,
    "infusion": infusion,
    "saturable elimination": saturable_elimination,
    "indirect response": indirect_response,
    "logistic growth": lambda: _logistic_growth(last_hour=18),
    "growth before its plateau": lambda: _logistic_growth(last_hour=3),
    "growth with a lag": growth_with_lag,
    "growth per diet": growth_per_diet,
    "Monod batch": monod_batch,
    "weekly cases": weekly_cases,
    "small outbreak": small_outbreak,
    "censored viral load": viral_load,
    "hidden mRNA": reporter_protein,
    "Robertson": robertson,
    "fast binding": fast_binding,
    "meal": meal,
}
