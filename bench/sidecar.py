"""A sidecar on one live run, to `stats` and `prometheus`: on local disk, and on GCS."""

import socket
import statistics
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from bench.daemon import Watcher
from bench.data import FILE_NAME, TAGS
from bench.measure import ROUNDS, require, scaled, verdict
from bench.server import Server
from bench.stored import require_stored
from bench.trainer import Trainer
from bench.versions import THIS, Version
from tests.support.buckets.fakes import FakeGcs

SECONDS = max(2, scaled(20))  # Two looks at a bucket.
SCALARS_PER_SECOND, SCRAPE_SECONDS = 10, 10
MEGABYTES_TARGET, READY_TARGET = 60, 1.0


class Place(NamedTuple):
    title: str
    logdir: str
    variables: Mapping[str, str]
    upload: Callable[[bytes], None] | None
    version: Version = THIS


def show_heading() -> None:
    print(
        f"\n{'a sidecar on one run':28}{'ready s':>9}{'slowest':>9}{'MB':>8}{'peak MB':>9}{'of a core':>11}"
    )


def on_local_disk(scratch: Path, version: Version = THIS) -> tuple[float, float]:
    return _measure(scratch, Place(f"local disk, {version.name}", f"{scratch}/logs", {}, None, version))


def run(scratch: Path) -> bool:
    show_heading()
    ready, megabytes = on_local_disk(scratch / "local")
    with closing(FakeGcs()) as gcs:
        gcs.make_bucket("bench")
        variables = {"STORAGE_EMULATOR_HOST": f"http://127.0.0.1:{gcs.port}"}

        def upload(data: bytes) -> None:
            gcs.put("bench", f"logs/run/{FILE_NAME}", data)

        _measure(scratch / "gcs", Place("GCS", "gs://bench/logs", variables, upload))
    small = f"On local disk it peaks at {megabytes:.1f} MB; target at most {MEGABYTES_TARGET}"
    quick = f"It is ready in {ready:.2f} s; target at most {READY_TARGET:g}"
    return verdict(small, megabytes <= MEGABYTES_TARGET) & verdict(quick, ready <= READY_TARGET)


def _measure(scratch: Path, place: Place) -> tuple[float, float]:
    """The seconds until it is ready, and its peak memory."""
    database = scratch / "served.db"
    with closing(Trainer(scratch / "logs", "run")) as trainer, closing(Server(database)) as server:
        server.ask("sources")  # Waits for the start.
        _flush(trainer, place)
        times = []
        for number in range(1 + ROUNDS):
            with closing(_start(place, scratch / f"start{number}", server)) as watcher:
                times.append(watcher.age())
                if number == ROUNDS:
                    share = _train(watcher, trainer, place)
                    _require_delivered(watcher, trainer.scalars)
                    resident, peak = watcher.megabytes("VmRSS"), watcher.megabytes("VmHWM")
                elif number == 0:  # Not counted: it writes the byte-code of all that a delivery imports.
                    _require_delivered(watcher, trainer.scalars)
    require_stored("sqlite", database, trainer.scalars)
    ready, slowest = statistics.median(times[1:]), max(times[1:])
    print(f"{place.title:28}{ready:9.2f}{slowest:9.2f}{resident:8.1f}{peak:9.1f}{share:11.2%}", flush=True)
    return ready, peak


def _start(place: Place, scratch: Path, server: Server) -> Watcher:
    """Returns as soon as /readyz says 200."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    watcher = Watcher(
        place.logdir,
        scratch,
        server.sink,
        "prometheus",
        port=port,
        variables=place.variables,
        version=place.version,
    )
    try:
        watcher.wait_until(lambda: watcher.get("/readyz") is not None, "/readyz", pause=0.01)
    except BaseException:
        watcher.close()
        raise
    return watcher


def _flush(trainer: Trainer, place: Place) -> None:
    trainer.flush_scalar()
    if place.upload:  # TensorFlow sends the whole object at each flush.
        place.upload(trainer.path.read_bytes())


def _train(watcher: Watcher, trainer: Trainer, place: Place) -> float:
    """tbwatch's share of a core."""
    _require_delivered(watcher, trainer.scalars)
    began, cpu = time.monotonic(), watcher.cpu()
    for number in range(1, SECONDS * SCALARS_PER_SECOND + 1):
        _flush(trainer, place)
        if number % (SCRAPE_SECONDS * SCALARS_PER_SECOND) == 0:
            watcher.get("/metrics")
        time.sleep(max(0, began + number / SCALARS_PER_SECOND - time.monotonic()))
    return (watcher.cpu() - cpu) / (time.monotonic() - began)


def _require_delivered(watcher: Watcher, count: int) -> None:
    watcher.wait_until(
        lambda: watcher.delivered("stats") == watcher.delivered("prometheus") == count,
        "every point",
        pause=0.25,
    )
    series = (watcher.get("/metrics") or "").count("\ntensorboard_scalar{")
    require(series == min(count, len(TAGS)), f"/metrics has {series} series")
