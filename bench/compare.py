"""Takes figures of each version in turns, and sets them side by side."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from bench.measure import SCALE, verdict
from bench.versions import PEER, THIS, VERSIONS, Version

Case = TypeVar("Case")
Figures = Mapping[Version, float]

_TURN_SECONDS = 0.15 * min(SCALE, 1)


def in_turns(
    cases: Sequence[Case], timed: Callable[[Case, Version], float], rounds: int
) -> dict[Case, Figures]:
    """The median of each. What is quick is repeated within its turn, since it is the noisiest."""
    times = defaultdict(list)
    for _ in range(rounds):
        for case in cases:
            for version in VERSIONS:
                over = time.monotonic() + _TURN_SECONDS
                turn = [timed(case, version)]
                while time.monotonic() < over:
                    turn.append(timed(case, version))
                times[case, version].append(statistics.median(turn))
    return {case: {each: statistics.median(times[case, each]) for each in VERSIONS} for case in cases}


def ratios(above: Figures, below: Figures) -> Figures:
    return {version: above[version] / below[version] for version in VERSIONS}


def show_heading(title: str) -> None:
    names = "".join(f"{version.name:>11}" for version in VERSIONS)
    print(f"\n{title:56}{names}{'this/peer' if PEER else '':>11}".rstrip(), flush=True)


def show(name: str, figures: Figures, digits: int = 1) -> None:
    cells = "".join(f"{figures[version]:11,.{digits}f}" for version in VERSIONS)
    share = f"{figures[THIS] / figures[PEER]:11.3f}" if PEER and figures[PEER] else ""
    print(f"{name:56}{cells}{share}", flush=True)


def judge_by_peer(what: str, figures: Figures, most: float) -> bool:
    if not PEER:
        print(
            f"\n{what}, target at most {most:g} times the peer's: not judged without BENCH_PEER", flush=True
        )
        return True
    share = figures[THIS] / figures[PEER]
    return verdict(f"{what} is {share:.3f} times the peer's; target at most {most:g}", share <= most)
