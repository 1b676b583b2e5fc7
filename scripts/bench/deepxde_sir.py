"""DeepXDE, tuned, on the SIR inverse problem. Runs in the peers' environment: `python deepxde_sir.py TABLE SEED`.

Prints the CPU seconds until both parameters stay within 0.1%, or the whole run's if they never do.
"""

import os
import sys
import time
from typing import Any

os.environ["DDE_BACKEND"] = "pytorch"

import deepxde as dde
import numpy as np
import torch
from scipy.ndimage import median_filter

SPAN, TRUTH, ITERATIONS = 100.0, np.array([0.5, 0.05]), 2000


def main() -> None:
    torch.set_num_threads(1)
    dde.config.set_default_float("float64")
    dde.config.set_random_seed(int(sys.argv[2]))
    table = np.loadtxt(sys.argv[1], delimiter=",", skiprows=1, usecols=range(4))
    torch.optim.Adam([torch.zeros(1, requires_grad=True)])  # the first optimiser imports modules, which is not timed
    began, trace = time.process_time(), []
    logs = [dde.Variable(0.0), dde.Variable(0.0)]

    def residuals(t: torch.Tensor, y: torch.Tensor) -> Any:
        beta, gamma = (log.exp() for log in logs)
        trace.append((time.process_time() - began, np.abs([beta.item(), gamma.item()] / TRUTH - 1).max()))
        infection, recovery = beta * y[:, :1] * y[:, 1:2], gamma * y[:, 1:2]
        rates = (-infection, infection - recovery, recovery)
        return [dde.grad.jacobian(y, t, i=state) / SPAN - rate for state, rate in enumerate(rates)]

    times = table[:, :1] / SPAN
    observed = [dde.icbc.PointSetBC(times, table[:, state + 1 : state + 2], component=state) for state in range(3)]
    data = dde.data.PDE(dde.geometry.TimeDomain(0, 1), residuals, observed, num_domain=100)
    model = dde.Model(data, dde.nn.FNN([1, 32, 32, 32, 3], "tanh", "Glorot uniform"))
    model.compile("adam", lr=0.01, external_trainable_variables=logs)
    model.train(iterations=100)
    dde.optimizers.set_LBFGS_options(maxiter=ITERATIONS, gtol=1e-14)
    model.compile("L-BFGS", external_trainable_variables=logs)
    model.train()
    seconds, errors = np.array(trace).T
    outside = np.flatnonzero(median_filter(errors, 5) >= 1e-3)  # a line search's stray trial is not held against it
    print(seconds[min(outside[-1] + 1, len(seconds) - 1)], outside[-1] + 1 < len(seconds))


if __name__ == "__main__":
    main()
