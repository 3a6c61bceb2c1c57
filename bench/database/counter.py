"""A counter that starts again and again in one file costs linear time, to store and to read."""

import math
import statistics
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from bench.compare import show, show_heading
from bench.data import TAGS, write_curve
from bench.database.stores import NewStore, Store, in_each_engine
from bench.measure import require, scaled, verdict
from bench.server import Server
from bench.versions import THIS, VERSIONS, Version

STARTS = [factor * scaled(1000) for factor in (1, 10, 100)]
STEPS = 4  # Few, so that the points do not hide the cost of the starts.
ROUNDS, QUERIES = 3, 3
CPU, VIEW, API = "CPU ms of --once, less a start", "ms for its curve from the view", "ms for it downsampled"
GROWTH_TARGET = 20  # Linear work gives about 10, and quadratic work about 100.


def run(scratch: Path) -> bool:
    for starts in {1, *STARTS}:
        points = ((step, start) for start in range(starts) for step in range(STEPS))
        write_curve(scratch / str(starts) / "run", points)
    return in_each_engine(scratch, lambda engine, new_store: _measure(scratch, engine, new_store))


def _measure(scratch: Path, engine: str, new_store: NewStore) -> bool:
    times: defaultdict[tuple[str, int, Version], list[float]] = defaultdict(list)
    for number in range(ROUNDS):
        for version in VERSIONS:
            with closing(new_store(version)) as store:
                start = store.fill(scratch / "1", STEPS).cpu
            for starts in STARTS:
                with closing(new_store(version)) as store:
                    cpu = store.fill(scratch / str(starts), starts * STEPS).cpu
                    times[CPU, starts, version].append(1000 * (cpu - start))
                    store.require_points(starts * STEPS)
                    if number == 0:
                        times[VIEW, starts, version], times[API, starts, version] = _read(store, starts)
    growths = []
    for what in (CPU, VIEW, API):
        show_heading(f"{engine}: a counter, {what}")
        rows = [{each: statistics.median(times[what, n, each]) for each in VERSIONS} for n in STARTS]
        for starts, figures in zip(STARTS, rows, strict=True):
            show(f"{starts:,} starts", figures)
        # The smallest costs less than tbwatch's own start varies, and a square shows best at the largest.
        growth = {each: _growth(rows[-2][each], rows[-1][each]) for each in VERSIONS}
        show("growth, from the last but one", growth)
        growths.append(growth[THIS])
    claim = f"{engine}: ten times the starts take up to {max(growths):.1f} times as long"
    return verdict(f"{claim}; target at most {GROWTH_TARGET}", max(growths) <= GROWTH_TARGET)


def _growth(before: float, after: float) -> float:
    """A cost that was lost in the noise must not pass for linear."""
    return after / before if min(before, after) > 0 else math.inf


def _read(store: Store, starts: int) -> tuple[list[float], list[float]]:
    """Milliseconds by the view and by the API. Only the last start's points may be left."""
    store.settle()
    expected = [(step, starts - 1) for step in range(STEPS)]
    sql = f"SELECT step, value FROM curves WHERE run = 'run' AND tag = '{TAGS[0]}' ORDER BY step"
    by_view, by_api = [], []
    with closing(Server(store.target, store.version)) as server:
        server.ask("sources")  # Waits for the start.
        for _ in range(QUERIES):
            milliseconds, rows = store.ask(sql)
            require(rows == expected, f"The view's curve of {starts} starts is wrong: {rows[:10]}")
            by_view.append(milliseconds)
            milliseconds, reply = server.ask(
                "series/sampled", source=starts, run="run", tag=TAGS[0], view="curves"
            )
            rows = list(zip(reply["step"], reply["value"], strict=True))
            require(rows == expected, f"The API's curve of {starts} starts is wrong: {rows[:10]}")
            by_api.append(milliseconds)
    return by_view, by_api
