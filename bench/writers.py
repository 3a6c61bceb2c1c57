"""Other writers' events, beside the Rust server: none may fall off the fast path."""

import shutil
from pathlib import Path
from typing import NamedTuple

from bench import rust
from bench.inputs import RUNS
from bench.measure import ROUNDS, make, median, scaled, verdict
from bench.passes import once, read

SCALARS = scaled(2_000_000, unit=1000)
READ_TARGET = 1  # The Python decoder reaches about a tenth of this.


class Style(NamedTuple):
    title: str
    tags: int
    scalars: int


STYLES = {
    "keras": Style("Keras's tensor scalars", 10, SCALARS),
    "many_values": Style("100 values an event", 100, SCALARS),
    "random_order": Style("100 tags in random order", 100, SCALARS),
    "images": Style("mostly images", 10, scaled(50_000, unit=100)),
}


def run(scratch: Path) -> bool:
    costs = f"{'Rust':>8}{'read':>8}{'parquet':>9}{'read x Rust':>13}{'parquet/Rust':>14}"
    print(f"\n{'CPU seconds':28}{'scalars':>11}{'MB':>6}{costs}", flush=True)
    slowest = min(_compare(scratch / name, name, style) for name, style in STYLES.items())
    claim = (
        f"At its slowest, tbwatch.read is {slowest:.1f} times the Rust server; target at least {READ_TARGET}"
    )
    return verdict(claim, slowest >= READ_TARGET)


def _compare(logs: Path, name: str, style: Style) -> float:
    title, tags, scalars = style
    make("write_style", logs, name, scalars)
    megabytes = sum(path.stat().st_size for path in logs.glob("*/*")) / 1e6
    rounds = [
        (
            rust.load(logs, RUNS * tags, scalars // RUNS // tags - 1, check=number == 0),
            read("tbwatch", logs, scalars)[0],
            once("parquet", logs, scalars),
        )
        for number in range(ROUNDS)
    ]
    shutil.rmtree(logs)
    server, reading, parquet = (median(costs).cpu for costs in zip(*rounds, strict=True))
    figures = f"{server:8.2f}{reading:8.3f}{parquet:9.2f}{server / reading:13.1f}{parquet / server:14.2f}"
    print(f"{title:28}{scalars:11,}{megabytes:6.0f}{figures}", flush=True)
    return server / reading
