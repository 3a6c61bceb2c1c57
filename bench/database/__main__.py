"""`python -m bench.database [MEASUREMENT...]` takes only some of the part's measurements."""

import sys

from bench.database import MEASUREMENTS, run
from bench.environment import prepared_scratch

if __name__ == "__main__":
    with prepared_scratch() as scratch:
        met = run(scratch, sys.argv[1:] or MEASUREMENTS)
    sys.exit(0 if met else 1)
