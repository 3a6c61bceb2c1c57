"""tbwatch on MinIO: a backfill under latency, and the requests of an idle watch beside TensorBoard's."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from bench.data import small_log
from bench.measure import measure, require, verdict
from tests.support.stores.places import Bucket
from tests.support.stores.proxy import Proxy
from tests.support.stores.servers import Minio

RUNS = 1000
SCALARS_PER_RUN = 100
LATENCY = 0.05
BACKFILL_TARGET = 10
IDLE_SECONDS = 600
IDLE_TARGET = 100


@contextmanager
def filled_bucket(scratch: Path, latency: float = 0.0) -> Iterator[Any]:
    print(f"\nUploading {RUNS:,} runs to MinIO...", flush=True)
    with closing(Minio(program("minio"), scratch / "minio")) as minio:
        bucket = Bucket("s3", minio, latency)
        name = "events.out.tfevents.1700000000.host"
        bucket.put_all({f"logs/run{run:04}/{name}": small_log(run, SCALARS_PER_RUN) for run in range(RUNS)})
        with closing(bucket.proxy):
            yield bucket


def program(name: str) -> str:
    return shutil.which(name) or sys.exit(f"{name} is missing. Run the benchmark with `make bench`.")


def backfill(scratch: Path) -> bool:
    once = [
        "tbwatch",
        "--once",
        "--log-format=json",
        f"--state={scratch}/state",
        f"--sink=sqlite:{scratch}/db",
    ]

    def printed(output: str) -> int:
        return int(output.split()[-2])

    readers: dict[str, tuple[list[str], Callable[[str], int]]] = {
        "s3fs, one file after another": (["bench.readers", "one-by-one"], printed),
        "tbwatch.read": (["bench.readers", "tbwatch"], printed),
        "tbwatch --once to sqlite": (once, lambda output: json.loads(output)["delivered"]["sqlite"]),
    }
    times = []
    with filled_bucket(scratch, LATENCY) as bucket:
        print(
            f"\n{f'{LATENCY * 1000:g} ms added to each request':44}{'wall s':>8}{'requests':>10}{'times':>7}"
        )
        for name, (command, count) in readers.items():
            bucket.proxy.requests.clear()
            cost, output = measure([sys.executable, "-m", *command, bucket.logs], variables=bucket.variables)
            require(count(output) == RUNS * SCALARS_PER_RUN, f"{name} read {count(output)} scalars")
            times.append(cost.wall)
            print(f"{name:44}{cost.wall:8.1f}{len(bucket.proxy.requests):10,}{times[0] / cost.wall:7.1f}")
    ratio = times[0] / times[-1]
    claim = f"A backfill is {ratio:.1f} times as fast as reading one by one; target {BACKFILL_TARGET}"
    return verdict(claim, ratio >= BACKFILL_TARGET)


def idle(scratch: Path) -> bool:
    """Both at their defaults and at once, each through its own proxy, from when it has read every file."""
    with filled_bucket(scratch) as bucket, ExitStack() as running:
        watch = [sys.executable, "-m", "tbwatch", "--listen=127.0.0.1:0", bucket.logs]
        # Its Rust server reads no S3.
        serve = [program("tensorboard"), "--host=127.0.0.1", "--port=0", "--load_fast=false"]
        commands = {"tbwatch": watch, "TensorBoard": [*serve, f"--logdir={bucket.logs}"]}
        proxies = {name: running.enter_context(closing(Proxy(bucket.server.port))) for name in commands}
        processes = []
        for name, command in commands.items():
            variables = dict.fromkeys(
                ("AWS_ENDPOINT_URL", "S3_ENDPOINT"), f"http://127.0.0.1:{proxies[name].port}"
            )
            output = running.enter_context(open(scratch / f"{name}.log", "w"))
            processes.append(
                subprocess.Popen(
                    command, cwd=scratch, env=os.environ | variables, stdout=output, stderr=output
                )
            )
            running.callback(processes[-1].wait)
            running.callback(processes[-1].kill)
        print(f"Counting for {IDLE_SECONDS // 60} minutes, once each has read every file...", flush=True)
        began: dict[str, tuple[float, int]] = {}
        counts: dict[str, Counter[str]] = {}
        while len(counts) < len(commands):
            time.sleep(0.5)
            for (name, proxy), process in zip(proxies.items(), processes, strict=True):
                require(process.poll() is None, f"{name} ended:\n{(scratch / f'{name}.log').read_text()}")
                if name not in began and len({r.route for r in proxy.requests if r.kind == "read"}) >= RUNS:
                    began[name] = (time.monotonic(), len(proxy.requests))
                if name in began and name not in counts and time.monotonic() >= began[name][0] + IDLE_SECONDS:
                    counts[name] = Counter(request.kind for request in proxy.requests[began[name][1] :])
    title = f"{IDLE_SECONDS // 60} idle minutes on {RUNS:,} runs"
    print(f"\n{title:44}{'listings':>10}{'others':>10}{'all':>10}")
    for name, count in counts.items():
        print(f"{name:44}{count['list']:10,}{count.total() - count['list']:10,}{count.total():10,}")
    ratio = counts["TensorBoard"].total() / counts["tbwatch"].total()
    return verdict(
        f"TensorBoard sends {ratio:.0f} times the requests; aim {IDLE_TARGET}", ratio >= IDLE_TARGET
    )
