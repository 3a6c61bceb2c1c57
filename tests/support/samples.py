"""What the samples in tests/data were made of.

`python -m tests.support.samples` makes those of the formats that the installed tbwatch writes.
"""

import json
import math
import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from tests.support.events import EPOCH, A, B, header, log, scalar, write
from tests.support.histories import Logged, Logs, Replaced, by_step, nans, points
from tests.support.hook import Hook
from tests.support.jobs import HOST
from tests.support.outputs import DATA, sink_of
from tests.support.postgresql import Postgresql, dump, find_programs
from tests.support.stores import ask

# Each sample is what these arguments made of its `logs`, steps 1 to 3, in the directory /tmp/sample.
SAMPLE_DIRECTORY = b"/tmp/sample"
ARGUMENTS = (
    "--state=state", "--name=sample", "--label=team=vision", "--sink=sqlite:out.db", "--sink=jsonl:out.jsonl",
    "--sink=csv:out.csv", "--sink=prometheus", "logs",
)  # fmt: skip

# Each sample of prometheus.db was made of these files of the run `r`, with the future file time.
SAMPLE_FILES = {A: log(1, 3, value=math.nan), B: log(4, 5, value=math.nan) + scalar(6)}
FUTURE = 4e9

# Each rich sample is what a pass after each of these parts made. It never changes, as they never do.
ODD = [-0.0, math.nan, math.inf, -math.inf, 3.0]
HISTORY = [
    {
        "resumed": by_step(points(A, (0, 14)), points(A, 4, 9, 14, tag="val")),
        "two ranks": by_step(points(A, (0, 5)), points(B, (0, 5))),
        "replaced": points(A, (1, 8)),
        "appends replace": points(A, 1),
        "validated later": points(A, 7, 15, 23),
        "odd/\N{SLIGHTLY SMILING FACE}": [Logged(A, "a\0b", step, value) for step, value in enumerate(ODD)],
        "unpadded": points(f"{A}-9", (1, 6)),
    },
    {
        "resumed": points(B, (8, 10)) + points(B, 9, tag="val"),
        "two ranks": points(A, (6, 8)) + nans(A, 9),
        "replaced": [Replaced(A), *points(A, (1, 8), take=2)],
        "appends replace": [Replaced(A), *points(A, 2)],
        "validated later": points(B, 0),
        "unpadded": points(f"{A}-10", 3, 4),
        "rolled back": points(A, (1, 6)) + points(A, 3, 4, take=2) + points(A, 0, 0, tag="no step"),
    },
    {
        "replaced": [Replaced(A), *points(A, (1, 3), take=3)],
        "appends replace": [Replaced(A), *points(A, 3)],
        "odd/\N{SLIGHTLY SMILING FACE}": [Logged(A, "a\N{SYMBOL FOR NULL}b", 2**63 - 1, -0.0, math.nan)],
    },
]
# Of the run `resumed`, in the samples of formats that keep them.
HPARAMS = {"amp": True, "layers": 3, "lr": 0.001, "note": None, "optimizer/name": "sgd"}


def write_history(directory, after_each=lambda part: None):
    written = Logs(directory)
    for part, runs in enumerate(HISTORY):
        for run, entries in runs.items():
            written.write(run, entries)
            for entry in entries:
                os.utime(directory / run / entry.file, (EPOCH + 1000 * (part + 1),) * 2)
        after_each(part)
    return written


def make_samples():
    """Those that are missing."""
    directory = Path(SAMPLE_DIRECTORY.decode())

    def once(*arguments):
        subprocess.run(
            [sys.executable, "-P", "-m", "tbwatch", "--once", *arguments], cwd=directory, check=True
        )

    def version(database):
        return ask(database, "SELECT value FROM tbwatch_meta WHERE key = 'version'")[0]["value"]

    def keep(name, target):
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(directory / name, target)

    directory.mkdir()
    for last in (2, 3):  # Logs as old as these get gauges only if they grow.
        write(directory / "logs" / "run" / A, log(1, last))
        os.utime(directory / "logs" / "run" / A, (EPOCH + last, EPOCH + last))
        once(*ARGUMENTS)
    for name, content in SAMPLE_FILES.items():
        write(directory / "diverged" / "r" / name, content)
        os.utime(directory / "diverged" / "r" / name, (FUTURE, FUTURE))
    once("--state=gauges", "--name=sample", "--sink=prometheus", "diverged")
    gauges = "gauges/prometheus.db"
    keep(gauges, DATA / "prometheus" / f"v{version(str(directory / gauges))}.db")
    with closing(Postgresql(find_programs())) as server:
        url, sqlite = server.make_database(), str(directory / "rich.db")
        rest = "--state=other", "--name=sample", "--settle=10ms", sink_of(sqlite), sink_of(url), "history"
        write(directory / "history" / "resumed" / "params.json", json.dumps(HPARAMS).encode())
        write_history(directory / "history", lambda part: once(f"--label=part={part}", *rest))
        (directory / "rich.sql").write_text(dump(url), encoding="utf-8")
        for kind, more in {"local": (), "shared": (sink_of(server.make_database()),)}.items():
            once(f"--state={kind}", "--sink=jsonl:rows.jsonl", *more, "logs")
            state = f"{kind}/state.db"
            keep(state, DATA / "states" / f"v{version(str(directory / state))}-{kind}.db")
        keep("rich.sql", DATA / "postgresql" / f"v{version(url)}-rich.sql")
    sample = DATA / "formats" / f"v{version(sqlite)}"
    for name in "rich.db", "out.db", "out.jsonl", "out.csv", "state/state.db", "state/prometheus.db":
        keep(name, sample / name)
    keep(f"logs/run/{A}", sample / "logs" / "run" / A)
    make_health_sample(directory / "health", version)
    shutil.rmtree(directory)


def make_health_sample(directory, version):
    """A command logs a loss of 1 up to step 200 and exits with 3, while nobody takes the message."""
    write(directory / "points", header() + b"".join(scalar(step, value=1.0) for step in range(1, 201)))
    write(directory / "logs/run/hparams.yaml", b"depth: 4\n")
    script = f"cp points logs/run/events.out.tfevents.$(date +%s).{HOST}.$$.0; exit 3"
    with closing(Hook()) as hook:
        hook.fail(404)
        options = "--state=state", "--name=sample", "--sink=jsonl:/dev/null", "--notify", hook.url
        command = [sys.executable, "-P", "-m", "tbwatch", "exec", *options, "logs", "--", "sh", "-c", script]
        subprocess.run(command, cwd=directory)
    sample = DATA / "health" / f"v{version(str(directory / 'state/health.db'))}"
    if not sample.exists():
        shutil.copytree(directory / "logs", sample / "logs")
        shutil.copytree(
            directory / "state", sample / "state", ignore=shutil.ignore_patterns("lock", "*.json", "*.db-*")
        )


if __name__ == "__main__":
    make_samples()
