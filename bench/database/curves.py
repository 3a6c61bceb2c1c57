"""Long curves over HTTP. Downsampling and paging share their stores, which take long to fill."""

from contextlib import ExitStack, closing
from pathlib import Path

from bench.database import paging, sampled
from bench.database.planted import Curve
from bench.database.stores import NewStore, in_each_engine
from bench.measure import scaled
from bench.server import Server
from bench.versions import VERSIONS


def run(scratch: Path) -> bool:
    lengths = {"short": 10_000, "medium": 100_000, "long": 1_000_000}
    short, medium, long = (Curve(name, scaled(length, unit=100)) for name, length in lengths.items())
    resumed = Curve("resumed", long.length, resumed=True)
    points = 0
    for curve in (short, medium, long, resumed):
        curve.write(scratch / "logs")
        points += curve.written

    def measure(engine: str, new_store: NewStore) -> bool:
        with ExitStack() as stack:
            servers = {}
            for version in VERSIONS:
                store = stack.enter_context(closing(new_store(version)))
                store.fill(scratch / "logs", points)
                store.settle()
                store.require_points(points)
                servers[version] = stack.enter_context(closing(Server(store.target, version)))
                servers[version].ask("series/sampled", **short.address)  # Waits for the start.
            quick = sampled.measure(engine, servers, short, medium, long, resumed)
            return paging.measure(engine, servers, medium, long) and quick

    return in_each_engine(scratch, measure)
