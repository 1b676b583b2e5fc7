"""Seeded random models that mix doses, inputs, switches, pulses, events and stiffness, in any units."""

import numpy as np
import pandas as pd

from pinnbio import load_problem

SPAN = 30
FEATURES = "bolus infusion input window daily pulse threshold kink reset timed stiff".split()  # noqa: SIM905


class RandomModel:
    """A chain of compartments with a few features. Its formulas use T and X0, X1..., which have no units.

    One seed gives one model, whatever the units of its time t and of its states x0, x1...
    """

    def __init__(self, seed, time_unit=1.0, state_units=(1.0, 1.0, 1.0, 1.0)):
        self.random = np.random.default_rng(seed)
        self.time_unit = time_unit
        self.count = int(self.random.integers(2, 5))
        self.units = state_units[: self.count]
        self.times = np.sort(self.random.uniform(0, SPAN, 12))
        self.parameters = {}
        self.initial = [self.parameter(0.5, 2), *self.random.choice(["0", "1"], self.count - 1)]
        self.terms = [[] for _ in range(self.count)]
        self.doses = []
        self.events = []
        self.inputs = {}
        self.input_rows = pd.DataFrame()
        self.add_flows()
        self.features = self.random.choice(FEATURES, self.random.integers(2, 6), replace=False).tolist()
        for feature in self.features:
            getattr(self, f"add_{feature}")(int(self.random.integers(self.count)))

    def parameter(self, low, high):
        name = f"q{len(self.parameters)}"
        self.parameters[name] = self.random.uniform(low, high)
        return name

    def add_flows(self):
        self.terms[0].append(f"{self.random.uniform(0.05, 0.5)}")
        for state in range(self.count):
            saturation = self.random.choice(["1", f"(1 + X{state})", f"(1 + X{self.count - 1}^2/10)"])
            flow = f"{self.parameter(0.2, 1.5)}*X{state}/{saturation}"
            self.terms[state].append(f"-{flow}")
            if state + 1 < self.count:
                self.terms[state + 1].append(flow)

    def dose(self, state):
        return {
            "state": f"x{state}",
            "amount": f"{self.parameter(1, 4)}*{self.units[state]}",
            "time": f"{self.parameter(0.2, 5)}*{self.time_unit}",
            "every": self.random.uniform(4, 9) * self.time_unit,
            "count": int(self.random.integers(2, 6)),
        }

    def add_bolus(self, state):
        self.doses.append(self.dose(state))

    def add_infusion(self, state):
        self.doses.append(self.dose(state) | {"duration": f"{self.parameter(0.1, 6)}*{self.time_unit}"})

    def add_input(self, state):
        self.inputs["u"] = str(self.random.choice(["linear", "hold"]))
        times = np.sort(self.random.uniform(0, SPAN, 6)) * self.time_unit
        self.input_rows = pd.DataFrame({"time": times, "u": self.random.uniform(0, 2, 6)})
        self.terms[state].append(f"{self.parameter(0.2, 1)}*u + where(u > {self.parameter(0.5, 1.5)}, 0.3, 0)")

    def add_window(self, state):
        begin = self.parameter(3, 20)
        self.terms[state].append(f"where({begin} < T < {begin} + {self.parameter(0.01, 0.05)}, 50, 0)")

    def add_daily(self, state):
        self.terms[state].append(f"where(sin({self.parameter(0.5, 3)}*T) > {self.parameter(0.97, 0.995)}, 4, 0)")

    def add_pulse(self, state):
        self.terms[state].append(f"40*exp(-((T - {self.parameter(3, 25)})/{self.parameter(0.01, 0.05)})^2)")

    def add_threshold(self, state):
        self.terms[state].append(f"-where(X{state} > {self.parameter(0.6, 1.8)}, {self.parameter(0.1, 0.6)}, 0)")

    def add_kink(self, state):
        self.terms[state].append(f"-{self.parameter(0.2, 2)}*max(0, X{state} - {self.parameter(0.3, 1.5)})")

    def add_reset(self, state):
        when = f"X{state} > {self.parameter(0.8, 2.5)}"
        self.events.append({"when": when, "set": {f"x{state}": f"{self.parameter(0.2, 0.6)}*x{state}"}})

    def add_timed(self, state):
        time = f"{self.parameter(2, 25)}*{self.time_unit}"
        self.events.append({"time": time, "set": {f"x{state}": f"(X0*X1 + 1)*{self.units[state]}"}})

    def add_stiff(self, state):
        other = (state + 1) % self.count
        exchange = f"{10 ** self.random.uniform(3, 6)}*({self.parameter(0.5, 2)}*X{state} - X{other})"
        self.terms[state].append(f"-{exchange}")
        self.terms[other].append(exchange)

    def model(self):
        states = {
            f"x{state}": {
                "rate": f"{unit / self.time_unit}*({' + '.join(self.terms[state])})",
                "initial": f"{unit}*{self.initial[state]}",
            }
            for state, unit in enumerate(self.units)
        }
        scaled = {f"X{state}": f"x{state}/{unit}" for state, unit in enumerate(self.units)}
        return {
            "states": states,
            "parameters": self.parameters,
            "definitions": {"T": f"t/{self.time_unit}", **scaled},
            "observables": {f"y{state}": f"x{state}" for state in range(self.count)},
            "doses": self.doses,
            "events": self.events,
            "inputs": self.inputs,
        }

    def problem(self):
        measured = {f"y{state}": unit for state, unit in enumerate(self.units)}
        table = pd.DataFrame({"time": self.times * self.time_unit, **measured})
        return load_problem(self.model(), pd.concat([table, self.input_rows]))
