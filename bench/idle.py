"""The requests of an idle watch on a bucket, beside TensorBoard's."""

import os
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

from bench.bucket import RUNS, filled_bucket, program
from bench.measure import require, scaled, verdict
from tests.support.buckets.proxy import Proxy

IDLE_SECONDS = scaled(600)
IDLE_TARGET = 100


def run(scratch: Path) -> bool:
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
    ratio = counts["TensorBoard"].total() / max(1, counts["tbwatch"].total())
    return verdict(
        f"TensorBoard sends {ratio:.0f} times the requests; aim {IDLE_TARGET}", ratio >= IDLE_TARGET
    )
