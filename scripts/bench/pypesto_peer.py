"""pyPESTO with AMICI and Fides on one PEtab problem. This runs in the peers' environment.

Arguments: the problem's file, a folder for its compiled model, and a budget in CPU seconds. The last line printed is
JSON: the likelihood and the simulations at the nominal values, and each random start's final value and CPU time.
"""

import json
import logging
import sys
import time
import warnings

import fides
import numpy as np
import pypesto.optimize
import pypesto.petab
from amici.sim.sundials import SensitivityMethod


def main(path: str, folder: str, budget: str) -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    importer = pypesto.petab.PetabImporter.from_yaml(path, output_folder=folder)
    problem, petab = importer.create_problem(verbose=False), importer.petab_problem
    problem.objective.amici_solver.set_sensitivity_method(SensitivityMethod.forward)
    nominal = problem.objective(np.array(petab.x_nominal_free_scaled), return_dict=True)
    simulated = importer.create_objective_creator().rdatas_to_simulation_df(
        nominal["rdatas"], problem.objective.amici_model
    )
    np.random.seed(0)
    starts: list[tuple[float, float]] = []
    while (left := float(budget) - sum(seconds for _, seconds in starts)) > 0:
        # Fides' default Hessian, the Fisher information and then BFGS, is what its authors recommend.
        optimizer = pypesto.optimize.FidesOptimizer(verbose=0, options={fides.Options.MAXTIME: left})
        began = time.process_time()
        found = pypesto.optimize.minimize(problem, optimizer, n_starts=1, progress_bar=False).optimize_result.list[0]
        starts.append((float(found.fval if found.fval is not None else np.inf), time.process_time() - began))
    print(json.dumps({"nominal": nominal["fval"], "simulations": simulated["simulation"].tolist(), "starts": starts}))


if __name__ == "__main__":
    main(*sys.argv[1:])
