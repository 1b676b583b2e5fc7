"""`python -m scripts.bench [PART ...]`."""

import sys
from importlib import import_module

from pinnbio.train import limit_idle_threads

PARTS = ("commands", "scaling", "throughput", "network_stage", "basins", "coverage", "design")  # and petab, pypesto

limit_idle_threads()  # as the command line does
for part in sys.argv[1:] or PARTS:
    module = import_module(f"scripts.bench.{part}")
    print(f"\n{module.__doc__}", flush=True)
    for line in module.run():
        print(f"  {line}", flush=True)
