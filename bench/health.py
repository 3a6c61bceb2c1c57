"""What judging runs costs: `check` beside the Rust server, and a watcher beside one that does not judge."""

import json
from collections.abc import Sequence
from pathlib import Path

from bench import live, rust, sidecar
from bench.inputs import RUNS, SCALARS, TAGS, shared_logs
from bench.measure import ROUNDS, Cost, measure, median, require, verdicts
from bench.passes import once
from bench.versions import PEER, THIS, Version

CASES = ("check", "backfill", "live", "sidecar")
MOST_ADDED, MOST_MEGABYTES = 0.2, 5

Claims = list[tuple[str, bool]]

# A peer from before there was a judge also lacks its imports.
_WITHOUT = PEER or THIS._replace(name="unjudged", module="bench.unjudged")


def run(scratch: Path, cases: Sequence[str]) -> bool:
    parts = {"check": _check, "backfill": _backfill, "live": _live, "sidecar": _sidecar}
    return verdicts([claim for case in cases for claim in parts[case](scratch)])


def _check(scratch: Path) -> Claims:
    logs, last_step = shared_logs(scratch), SCALARS // RUNS // TAGS - 1

    def check() -> Cost:
        cost, output = measure([*THIS.command, "check", "--json", str(logs)], variables=THIS.variables)
        steps = [each["step"] for each in json.loads(output)["runs"]]
        require(steps == [last_step] * RUNS, f"`check` found the steps {steps}")
        return cost

    rounds = [
        (rust.load(logs, RUNS * TAGS, last_step, check=not number), check()) for number in range(ROUNDS)
    ]
    server, ours = map(median, zip(*rounds, strict=True))
    claim = f"`check` takes {ours.cpu:.2f} s, {ours.cpu / server.cpu:.2f} times the Rust server's CPU"
    return [(f"{claim}; target at most 1", ours.cpu <= server.cpu)]


def _backfill(scratch: Path) -> Claims:
    logs, claims = shared_logs(scratch), []
    for kind in ("sqlite", "jsonl", "parquet"):
        rounds = [
            [once(kind, logs, SCALARS, version=each) for each in (THIS, _WITHOUT)] for _ in range(ROUNDS)
        ]
        judged, unjudged = map(median, zip(*rounds, strict=True))
        claims.append(_added(f"a backfill to {kind} of {unjudged.cpu:.2f} s", judged.cpu / unjudged.cpu))
    return claims


def _live(scratch: Path) -> Claims:
    """Each is measured against the bare loop that runs beside it, which takes out the machine's mood."""

    def times_the_loop(case: str, version: Version) -> float:
        window = live.measure_load(scratch / case, live.LOADS[case], version, f"{case}, {version.name}")
        return window.tbwatch.cpu / window.loop.cpu

    live.show_heading()
    return [
        _added(
            f"live runs with {live.LOADS[case].title}",
            times_the_loop(case, THIS) / times_the_loop(case, _WITHOUT),
        )
        for case in ("sqlite", "defaults")
    ]


def _sidecar(scratch: Path) -> Claims:
    sidecar.show_heading()
    judged, unjudged = (sidecar.on_local_disk(scratch / each.name, each)[1] for each in (THIS, _WITHOUT))
    claim = f"Judging adds {judged - unjudged:.1f} MB to a sidecar of {unjudged:.1f}"
    return [(f"{claim}; target at most {MOST_MEGABYTES}", judged - unjudged <= MOST_MEGABYTES)]


def _added(work: str, ratio: float) -> tuple[str, bool]:
    return f"Judging adds {ratio - 1:.0%} to {work}; target at most {MOST_ADDED:.0%}", ratio - 1 <= MOST_ADDED
