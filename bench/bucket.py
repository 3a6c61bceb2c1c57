"""A bucket of small runs in MinIO."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from bench.data import small_log
from bench.measure import scaled
from tests.support.stores.places import Bucket
from tests.support.stores.servers import Minio

RUNS = scaled(1000)
SCALARS_PER_RUN = 100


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
