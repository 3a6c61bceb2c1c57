"""`tbwatch copy`: merge one SQL store into another."""

import signal
import sqlite3
import sys
import time
from collections.abc import Sequence
from contextlib import closing

from tbwatch.cli import start_logs
from tbwatch.cli.arguments import Parser
from tbwatch.cli.output import print_lines
from tbwatch.common.text import counted, printable
from tbwatch.database import locate, size
from tbwatch.database.connection import Connection, Database
from tbwatch.database.copying import marks
from tbwatch.database.copying.origin import Origin, opened
from tbwatch.database.copying.run import copy_run, names
from tbwatch.errors import ConfigError, Failure, explain

_DESCRIPTION = """\
Copy all runs from one SQLite or PostgreSQL store to another, with their points,
states, incidents and hyperparameters. FROM is only read. TO gets what it lacks,
and nothing twice. Both can be in use, and it is safe to stop and to repeat.
Give PostgreSQL's password in PGPASSWORD or ~/.pgpass.

example:
  tbwatch copy tbwatch.db postgresql://db.example.com/tbwatch
"""
_SAY_EVERY = 3.0


class _Progress:
    def __init__(self, runs: int, total: int) -> None:
        self.runs = self.new_runs = self.pruned_runs = self.points = self.new_points = 0
        self._all_runs, self._total = runs, total
        self._said_at = time.monotonic()

    def note(self, points: int, new: int) -> None:
        self.points, self.new_points = self.points + points, self.new_points + new
        if time.monotonic() >= self._said_at + _SAY_EVERY:
            self._said_at = time.monotonic()
            share = min(100 * self.points // (self._total or 1), 99)
            _say(f"{share:3}%  run {self.runs + 1:,} of {self._all_runs:,}, {counted(self.points, 'point')}")


def main(arguments: Sequence[str]) -> int:
    parser = Parser(prog="tbwatch copy", usage="%(prog)s FROM TO", description=_DESCRIPTION)
    _, places = parser.parse_flags(arguments)
    if len(places) != 2:
        parser.error("Name two stores, each by a SQLite file's path or a postgresql:// URL")
    source, target = map(_located, ("FROM", "TO"), places)
    if source.target == target.target:
        raise ConfigError(f"FROM and TO are both {source.target}. Name two stores.")
    start_logs("console", "info")  # An upgrade shows its progress.
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that a temporary copy is removed.
    began = time.monotonic()
    again = ""
    try:
        with opened(source, _say) as origin, closing(target.connect()) as db:
            again = " What was copied stays, and the same command goes on from there."
            done = _copy(origin, db)
    except (OSError, sqlite3.Error) as error:
        raise Failure(f"Cannot copy {source.target} to {target.target}: {explain(error)}{again}") from None
    except KeyboardInterrupt:
        raise Failure(f"Interrupted.{again}") from None
    summary = (
        f"Copied {source.target} to {target.target} in {time.monotonic() - began:,.1f}s. "
        f"{done.new_runs:,} of {counted(done.runs, 'run')} and "
        f"{done.new_points:,} of {counted(done.points, 'point')} were new there."
    )
    if done.pruned_runs:
        summary += f" Left out {counted(done.pruned_runs, 'run')} that it has pruned."
    print_lines([printable(summary)])
    return 0


def _located(role: str, place: str) -> Database:
    try:
        return locate(place)
    except ConfigError as error:
        raise ConfigError(f"{role}: {str(error).replace('--db ', '')}") from None


def _copy(origin: Origin, db: Connection) -> _Progress:
    marks.copy(origin, db)
    runs = names(origin)
    progress = _Progress(len(runs), origin.read(lambda: size.points(origin.db)))
    for key in runs:
        copied = copy_run(origin, db, key, progress.note)
        progress.runs += 1
        progress.new_runs += copied.is_new
        progress.pruned_runs += copied.is_pruned
    return progress


def _say(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)
