"""`curves` filtered by a label takes as long as the runs that match, whatever else the store holds."""

from contextlib import ExitStack, closing
from pathlib import Path

from bench.compare import in_turns, ratios, show, show_heading
from bench.data import TAGS, write_scalars
from bench.database.stores import NewStore, Store, in_each_engine
from bench.measure import ROUNDS, require, scaled, verdict
from bench.versions import THIS, VERSIONS

MATCHING, FEW, MANY = 5, scaled(100), 10 * scaled(100)  # Runs.
POINTS = 50 * len(TAGS)  # Of each run.
QUERY = "SELECT source, run, tag, step, value FROM curves WHERE labels ->> 'team' = 'vision'"
GROWTH_TARGET = 2


def run(scratch: Path) -> bool:
    write_scalars(scratch / "vision", MATCHING * POINTS, MATCHING)
    for others in (FEW, MANY):
        write_scalars(scratch / f"speech{others}", others * POINTS, others)

    def measure(engine: str, new_store: NewStore) -> bool:
        with ExitStack() as stack:
            stores = {}
            for others in (FEW, MANY):
                for version in VERSIONS:
                    store = stores[others, version] = stack.enter_context(closing(new_store(version)))
                    store.fill(scratch / f"speech{others}", others * POINTS, "--label=team=speech")
                    store.fill(scratch / "vision", MATCHING * POINTS, "--label=team=vision")
                    store.settle()
                    store.require_points((others + MATCHING) * POINTS)
            times = in_turns([FEW, MANY], lambda others, version: _time(stores[others, version]), ROUNDS)
        show_heading(f"{engine}: the curves of {MATCHING} runs by their label, ms")
        for others, figures in times.items():
            show(f"among {others:,} other runs", figures)
        show("growth", growth := ratios(times[MANY], times[FEW]), 2)
        claim = f"{engine}: ten times the other runs take {growth[THIS]:.2f} times as long"
        return verdict(f"{claim}; target at most {GROWTH_TARGET}", growth[THIS] <= GROWTH_TARGET)

    return in_each_engine(scratch, measure)


def _time(store: Store) -> float:
    milliseconds, rows = store.ask(QUERY)
    matching = {row[:4] for row in rows if row[0] == "vision"}
    require(
        len(rows) == len(matching) == MATCHING * POINTS, f"The label gave {len(rows)} rows, or wrong ones"
    )
    return milliseconds
