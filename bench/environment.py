"""Makes the children run as an installed tbwatch does: compiled, with byte-code cached, at its defaults."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import tests.support.buckets  # noqa: F401  # Keeps every cloud client from looking for real credentials.
from bench.measure import make, measure
from bench.versions import THIS, VERSIONS, prepare


@contextmanager
def prepared_scratch() -> Iterator[Path]:
    for name in list(os.environ):
        if name.startswith("TBWATCH_") or name in ("PYTHONDONTWRITEBYTECODE", "RUST_LOG"):
            del os.environ[name]
    for version in VERSIONS:
        prepare(version)
    with tempfile.TemporaryDirectory(prefix="tbwatch-bench-") as directory:
        _compile_dependencies(Path(directory, "warm-up"))
        yield Path(directory)


def _compile_dependencies(scratch: Path) -> None:
    """`make` installs them without byte-code, which their first import writes."""
    make("write_scalars", scratch / "logs", 100)
    sinks = [f"--sink={kind}:{scratch}/{kind}" for kind in ("sqlite", "parquet", "jsonl", "csv")]
    measure(
        [*THIS.command, "--once", f"--state={scratch}/state", *sinks, f"{scratch}/logs"],
        variables=THIS.variables,
    )
