"""Makes the children run as an installed tbwatch does: compiled, with byte-code cached, at its defaults."""

import compileall
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import tests.support.stores  # noqa: F401  # Keeps every cloud client from looking for real credentials.
from bench.measure import make, measure, require

TBWATCH = (sys.executable, "-m", "tbwatch")


@contextmanager
def prepared_scratch() -> Iterator[Path]:
    for name in list(os.environ):
        if name.startswith("TBWATCH_") or name in ("PYTHONDONTWRITEBYTECODE", "RUST_LOG"):
            del os.environ[name]
    compileall.compile_dir(Path(__file__).parents[1] / "tbwatch", quiet=1)
    version = subprocess.check_output([*TBWATCH, "--version"], text=True)
    require("decoder: compiled" in version, "The benchmark needs the compiled decoder. Install a C compiler.")
    with tempfile.TemporaryDirectory(prefix="tbwatch-bench-") as directory:
        _compile_dependencies(Path(directory, "warm-up"))
        yield Path(directory)


def _compile_dependencies(scratch: Path) -> None:
    """`make` installs them without byte-code, which their first import writes."""
    make("write_scalars", scratch / "logs", 100)
    sinks = [f"--sink={kind}:{scratch}/{kind}" for kind in ("sqlite", "parquet", "jsonl", "csv")]
    measure([*TBWATCH, "--once", f"--state={scratch}/state", *sinks, f"{scratch}/logs"])
