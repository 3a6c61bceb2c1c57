"""One timed pass over a log directory, with its count checked."""

import sys
import tempfile
from pathlib import Path

from bench.environment import TBWATCH
from bench.measure import Cost, measure, require
from bench.stored import require_stored


def read(reader: str, logdir: Path, expected: int, decoder: str = "compiled") -> tuple[Cost, Cost]:
    """The cost of the reading alone, and of the whole process."""
    command = [sys.executable, "-m", "bench.readers", reader, str(logdir)]
    cost, output = measure(command, variables={"TBWATCH_DECODER": decoder})
    count, cpu, wall = output.split()[-3:]
    require(int(count) == expected, f"{reader} read {count} scalars, not {expected}")
    return cost._replace(cpu=float(cpu), wall=float(wall)), cost


def once(kind: str, logdir: Path, expected: int, keep_as: Path | None = None) -> Cost:
    """The whole process of `tbwatch --once`, with a new state and a new output."""
    with tempfile.TemporaryDirectory(dir=logdir.parent) as scratch:
        target = Path(scratch, "out")
        options = ["--once", f"--state={scratch}/state", f"--sink={kind}:{target}"]
        cost, _ = measure([*TBWATCH, *options, str(logdir)])
        require_stored(kind, target, expected)
        if keep_as:
            target.replace(keep_as)
    return cost
