"""Each case starts one version, sets a crowd on it, and then asks what a real client would."""

import gzip
import json
import os
import random
import re
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from bench.daemon import Daemon
from bench.load.crowd import PATIENCE, Crowd, is_taken, seconds_to_answer
from bench.measure import require, scaled
from bench.versions import Version
from tests.support.api import INGEST, batch
from tests.support.events import A, log, scalar, write

Figures = dict[str, float]

_MIB = 1 << 20
_SERIES = "/api/v1/series?source=logs&run=run&tag=loss"
_SETTLE = 3
_LONGEST_WORK = 30


def _get(path: str) -> bytes:
    return f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode()


def _post(length: int) -> bytes:
    headers = f"Host: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: {length}"
    return f"POST {INGEST} HTTP/1.1\r\n{headers}\r\n\r\n".encode()


def _points(count: int, run: str = "run") -> bytes:
    return json.dumps({"version": 1, "batches": [batch(range(count), run=run)]}).encode()


def _noise(count: int, run: str) -> bytes:
    """Points that compress as badly as a trainer's."""
    values, wall_times = ([random.random() for _ in range(count)] for _ in range(2))
    points = batch(range(count), values, wall_times=wall_times, run=run)
    return json.dumps({"version": 1, "batches": [points]}).encode()


class _Program(Daemon):
    def __init__(self, version: Version, scratch: Path, descriptors: int, *arguments: str) -> None:
        command = ["prlimit", f"--nofile={descriptors}", *version.command, *arguments]
        super().__init__(
            [*command, "--listen=127.0.0.1:0", "--log-format=json"], scratch / "log", version.variables
        )
        listen = re.compile(r'"listen": "127.0.0.1:(\d+)"')
        self.wait_until(lambda: bool(listen.search(self.output())), "tbwatch to be ready")
        self.port = int(listen.findall(self.output())[0])

    def cost(self) -> Figures:
        return {
            "threads": len(os.listdir(f"/proc/{self.pid}/task")),
            "peak MB": self.megabytes("VmHWM"),
            "warnings and errors logged": len(re.findall('"level": "(warning|error)"', self.output())),
        }


def _watcher(count: int, message: bytes, tags: int, version: Version, scratch: Path) -> Figures:
    logs, rows = scratch / "logs", scratch / "rows.jsonl"
    write(logs / "old" / A, log(1, 1) + b"".join(scalar(1, f"tag/{tag}") for tag in range(tags)))
    options = [f"--state={scratch}/state", "--name=bench", "--sink=prometheus", f"--sink=jsonl:{rows}"]
    watcher = _Program(version, scratch, 1024, *options, str(logs))
    with closing(watcher), closing(Crowd(watcher.port)) as crowd:
        watcher.wait_until(lambda: rows.exists() and rows.read_text().count("\n") > tags, "the first points")
        crowd.add(scaled(count), message)
        time.sleep(_SETTLE)
        threads, size, started = watcher.cost()["threads"], rows.stat().st_size, time.monotonic()
        write(logs / "new" / A, log(1, 1))
        while rows.stat().st_size == size and time.monotonic() < started + PATIENCE:
            time.sleep(0.01)
        figures = {
            "delivery, s": time.monotonic() - started if rows.stat().st_size > size else float("inf"),
            "probe, s": seconds_to_answer(watcher.port, "/readyz"),
            "scrape, s": seconds_to_answer(watcher.port, "/metrics"),
        }
        return figures | watcher.cost() | {"threads": threads}


def _server(
    crowds: Sequence[tuple[int, bytes]],
    descriptors: int,
    version: Version,
    scratch: Path,
    ingest: str = "ingest, s",
) -> Figures:
    server = _Program(version, scratch, descriptors, "serve", f"--db={scratch}/tbwatch.db")
    with closing(server), closing(Crowd(server.port)) as crowd:
        require(seconds_to_answer(server.port, INGEST, _points(50_000)) < PATIENCE, server.output())
        for count, message in crowds:
            crowd.add(scaled(count), message)
        time.sleep(_SETTLE)
        figures = {
            "probe, s": seconds_to_answer(server.port, "/readyz"),
            ingest: seconds_to_answer(server.port, INGEST, _points(10_000, "other")),
            "query, s": seconds_to_answer(server.port, _SERIES),
        }
        for _ in range(_LONGEST_WORK):  # The peak may be still to come.
            before = server.cpu()
            time.sleep(1)
            if server.cpu() - before < 0.1:
                break
        return figures | server.cost()


def _writers(count: int, points: int, version: Version, scratch: Path) -> Figures:
    server = _Program(version, scratch, 8192, "serve", f"--db={scratch}/tbwatch.db")
    bodies = [gzip.compress(_noise(points, f"run/{number}"), 1) for number in range(scaled(count))]
    with closing(server), ThreadPoolExecutor(len(bodies)) as threads:
        started, start = time.monotonic(), threading.Barrier(len(bodies))
        are_taken = list(threads.map(partial(is_taken, server.port, INGEST, start), bodies))
        figures = {"refused or cut off": are_taken.count(False), "all stored, s": time.monotonic() - started}
        return figures | server.cost()


_UPLOAD = _post(4 * _MIB) + bytes(4 * _MIB - 1)
_LARGEST_PAGE = _get(f"{_SERIES}&limit=50000")
_LONG_HEAD = _get("/" + "x" * 60_000)[:-2]
_ALL = [(5000, _LONG_HEAD), (250, _UPLOAD), (100, _LARGEST_PAGE)]
_SMALLER = [(count, _post(size) + bytes(size - 1)) for count, size in ((300, 128 << 10), (100, 2 * _MIB))]

CASES: dict[str, tuple[str, Callable[[Version, Path], Figures]]] = {
    "port-idle": ("Metrics port: 1,050 idle connections", partial(_watcher, 1050, b"", 0)),
    "port-readers": (
        "Metrics port: 100 unread scrapes of 20,000 series",
        partial(_watcher, 100, _get("/metrics"), 19_990),
    ),
    "idle": ("Server: 1,100 idle connections", partial(_server, [(1100, b"")], 1024)),
    "sidecars": ("Server: 1,000 writes of 2,500 points at once", partial(_writers, 1000, 2500)),
    "catch-ups": ("Server: 100 writes of 50,000 points at once", partial(_writers, 100, 50_000)),
    "uploads": ("Server: 250 unfinished uploads", partial(_server, [(250, _UPLOAD)], 8192)),
    "readers": ("Server: 100 unread pages of 50,000 points", partial(_server, [(100, _LARGEST_PAGE)], 8192)),
    "all": (
        "Server: those two, and 5,000 unfinished heads",
        partial(_server, _ALL, 8192),
    ),
    "lanes": (
        "Server: all that, and 400 smaller unfinished uploads",
        partial(_server, _ALL + _SMALLER, 8192, ingest="ingest in a stalled lane, s"),
    ),
}
