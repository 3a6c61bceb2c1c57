"""The metrics port and `tbwatch serve`, beside clients that hold connections, uploads and replies."""

import resource
from collections.abc import Sequence
from pathlib import Path

from bench.compare import show, show_heading
from bench.load.cases import CASES
from bench.measure import verdict
from bench.versions import THIS, VERSIONS

__all__ = ["CASES", "run"]

_MOST = {"peak MB": 500, "probe, s": 5, "scrape, s": 10, "ingest, s": 10, "query, s": 10, "delivery, s": 10}
_MOST |= {"refused or cut off": 0, "ingest in a stalled lane, s": 10}


def run(scratch: Path, chosen: Sequence[str]) -> bool:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    met = True
    for name in chosen:
        title, case = CASES[name]
        figures = {version: case(version, scratch / name / version.name) for version in VERSIONS}
        show_heading(title)
        for what, figure in figures[THIS].items():
            show(what, {version: figures[version][what] for version in VERSIONS}, 2 * what.endswith(", s"))
            met &= figure <= _MOST.get(what, figure)
    times = "a probe within 5 s, and all else within 10 s"
    return verdict(f"No write refused, under 500 MB, {times}", met)
