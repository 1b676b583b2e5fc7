"""The same as the `pinnbio` command."""

import sys

from pinnbio.train import main

if __name__ == "__main__":
    sys.exit(main())
