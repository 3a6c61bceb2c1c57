"""A bucket of runs in MinIO."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from bench.data import small_log
from bench.measure import scaled
from tests.support.buckets.places import Bucket
from tests.support.buckets.servers import Minio

RUNS = scaled(1000)
SCALARS_PER_RUN = 100


@contextmanager
def filled_bucket(scratch: Path, latency: float = 0.0, files: Sequence[bytes] = ()) -> Iterator[Any]:
    """A run for each of `files`, or else the small ones."""
    files = files or [small_log(run, SCALARS_PER_RUN) for run in range(RUNS)]
    print(f"\nUploading {len(files):,} runs to MinIO...", flush=True)
    with closing(Minio(program("minio"), scratch / "minio")) as minio:
        bucket = Bucket("s3", minio, latency)
        name = "events.out.tfevents.1700000000.host"
        bucket.put_all({f"logs/run{run:04}/{name}": data for run, data in enumerate(files)})
        with closing(bucket.proxy):
            yield bucket


def program(name: str) -> str:
    return shutil.which(name) or sys.exit(f"{name} is missing. Run the benchmark with `make bench`.")
