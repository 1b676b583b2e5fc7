"""The words for a solve that failed: where it stopped, and why."""

import re

import numpy as np
from sympy import Expr

from pinnbio.model.equations import Equations
from pinnbio.model.model import Model
from pinnbio.ode.formulas import SolverError
from pinnbio.ode.kernels import status
from pinnbio.ode.system import system_of
from pinnbio.shapes import Floats

REASONS = {
    status.INITIAL_NOT_FINITE: "the initial value of {state} is not finite",
    status.RATE_NOT_FINITE: (
        "the rate of {state} is not finite at time {time}. It may divide by 0, or take the logarithm of 0 or less"
    ),
    status.STEP_TOO_SMALL: (
        "{state} cannot be followed past time {time}. It blows up there, or its rate has no finite value beyond"
    ),
    status.STEP_LIMIT: (
        "the solver reached its own limit on the steps in one experiment at time {time}, since {state} keeps changing "
        "so fast"
    ),
    status.BAD_TIMING: "a dose or an event has no finite time, or repeats without a pause",
    status.EARLY_JUMP: "a dose or an event comes before 'initial_time'",
    status.JUMP_LIMIT: f"an experiment has over {status.MOST_JUMPS:,} doses and events, which is the limit",
    status.JUMP_NOT_FINITE: "a dose or an event at time {time} gives {state} no finite value",
    status.CHATTER: "the switch at {switch} = 0 flips back and forth without end at time {time}",
    status.NO_STEADY_STATE: "the model reaches no steady state, since {state} keeps changing",
    status.ENDLESS_DOSES: "a steady-state measurement needs the doses to end. Give them a 'count'",
    status.OUTPUT_NOT_FINITE: (
        "{output} is not finite at time {time}. It may divide by 0, or take the logarithm of 0 or less"
    ),
    status.LIKELIHOOD_NOT_FINITE: "the likelihood is not finite, as when an sd_formula gives 0 or less",
}


def _in_users_names(model: Model, expression: Expr) -> str:
    full = model.full
    names = dict(zip(map(str, full.states), model.states, strict=False))
    names.update(zip(map(str, full.parameters), model.slots, strict=True))
    names.update(zip(map(str, full.conditions), [*model.conditions, *model.spec.inputs], strict=False))
    text = str(expression.evalf(6))
    return re.sub(r"\b[xpc]\d+\b", lambda symbol: names.get(symbol[0], "a state of the control or an infusion"), text)


def solver_error(model: Model, equations: Equations, experiments: Floats, failure: Floats) -> SolverError:
    """Return the error for a kernel's report of a failure, in one of the `experiments` [E, C]."""
    code, time, experiment, culprit = failure.tolist()
    place = int(culprit)
    words = {"time": f"{time:g}", "state": "a state", "output": "an observable", "switch": "a comparison"}
    if code == status.CHATTER:
        switches = system_of(equations, sensitivities=False).switches
        words["switch"] = _in_users_names(model, switches[place]) if switches else words["switch"]
    elif code == status.OUTPUT_NOT_FINITE:
        words["output"] = model.observables[place] if place >= 0 else words["output"]
    elif 0 <= place < len(equations.states):
        words["state"] = _in_users_names(model, equations.states[place])
    reason = REASONS[int(code)].format(**words)
    if len(experiments) > 1 and code != status.LIKELIHOOD_NOT_FINITE:
        levels = zip(model.conditions, np.atleast_1d(experiments[int(experiment)]), strict=True)
        reason = f"with {', '.join(f'{name} {model.label(name, level)}' for name, level in levels)}, {reason}"
    return SolverError(reason)
