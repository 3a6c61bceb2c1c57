"""One timed pass over a log directory, with its count checked."""

import json
import sys
import tempfile
from pathlib import Path

from bench.measure import Cost, measure, require
from bench.stored import require_stored
from bench.versions import THIS, Version


def read(reader: str, logdir: Path, expected: int, decoder: str = "compiled") -> tuple[Cost, Cost]:
    """The cost of the reading alone, and of the whole process."""
    command = [sys.executable, "-m", "bench.readers", reader, str(logdir)]
    cost, output = measure(command, variables={"TBWATCH_DECODER": decoder})
    count, cpu, wall = output.split()[-3:]
    require(int(count) == expected, f"{reader} read {count} scalars, not {expected}")
    return cost._replace(cpu=float(cpu), wall=float(wall)), cost


def once(
    kind: str, logdir: Path, expected: int, keep_as: Path | None = None, version: Version = THIS
) -> Cost:
    """The whole process of `tbwatch --once`, with a new state and a new output."""
    with tempfile.TemporaryDirectory(dir=logdir.parent) as scratch:
        target = Path(scratch, "out")
        options = ["--once", f"--state={scratch}/state", f"--sink={kind}:{target}"]
        cost, _ = measure([*version.command, *options, str(logdir)], variables=version.variables)
        require_stored(kind, target, expected)
        if keep_as:
            target.replace(keep_as)
    return cost


def backfill(
    logdir: Path, sink: str, state: Path, expected: int, *more: str, version: Version = THIS
) -> Cost:
    """The whole process of `tbwatch --once`, into a sink that stays. The directory's name is the source's."""
    options = ["--once", "--log-format=json", f"--state={state}", f"--name={logdir.name}", f"--sink={sink}"]
    cost, output = measure([*version.command, *options, *more, str(logdir)], variables=version.variables)
    (delivered,) = json.loads(output.splitlines()[-1])["delivered"].values()
    require(delivered == expected, f"{sink} got {delivered} scalars, not {expected}")
    return cost
