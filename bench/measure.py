"""Runs one command, and takes the whole process's CPU time and peak memory from the kernel."""

import math
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

ROUNDS = 5
SCALE = float(os.environ.get("BENCH_SCALE", 1))  # Below 1, only for trying the benchmark out.


class Cost(NamedTuple):
    cpu: float  # User and system seconds, of all threads.
    wall: float
    peak_mb: float


def scaled(size: int, unit: int = 1) -> int:
    return max(1, round(size * SCALE / unit)) * unit


def median(costs: Iterable[Cost]) -> Cost:
    """The round whose CPU time is in the middle."""
    ranked = sorted(costs)
    return ranked[len(ranked) // 2]


def percentile(values: Sequence[float], percent: int) -> float:
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def make(function: str, directory: Path, *arguments: int | str) -> str:
    """Calls a function of `data` in a process of its own: a child's peak memory starts from its parent's."""
    code = (
        f"import sys, pathlib, bench.data as d; print(d.{function}(pathlib.Path(sys.argv[1]), *{arguments}))"
    )
    return subprocess.check_output([sys.executable, "-c", code, directory], text=True)


def measure(command: Sequence[str], *, variables: Mapping[str, str] | None = None) -> tuple[Cost, str]:
    """The cost and the output of a command."""
    started = time.perf_counter()
    process = subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env={**os.environ, **(variables or {})},
    )
    assert process.stdout
    with process.stdout:
        output = process.stdout.read()
    cost = reap(process, started)
    require(process.returncode == 0, f"{' '.join(command)} failed:\n{output}")
    return cost, output


def reap(process: "subprocess.Popen[str]", started: float) -> Cost:
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6)


def require(condition: bool, failure: str) -> None:
    if not condition:
        raise SystemExit(failure)


def verdict(claim: str, met: bool) -> bool:
    print(f"\n{claim}: {'met' if met else 'MISSED'}{' (scaled input)' * (SCALE != 1)}", flush=True)
    return met


def verdicts(claims: Iterable[tuple[str, bool]]) -> bool:
    met = [verdict(*claim) for claim in claims]
    return all(met)
