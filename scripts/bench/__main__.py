"""`python -m scripts.bench [PART ...]`."""

import os
import sys
from importlib import import_module

PARTS = ("commands", "throughput", "network_stage", "basins")

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command line does
for part in sys.argv[1:] or PARTS:
    module = import_module(f"scripts.bench.{part}")
    print(f"\n{module.__doc__}", flush=True)
    for line in module.run():
        print(f"  {line}", flush=True)
