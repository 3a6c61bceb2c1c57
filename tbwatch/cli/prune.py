"""`tbwatch prune`: delete runs from a SQL store."""

import os
import time
from collections.abc import Sequence
from contextlib import closing, suppress

from tbwatch.cli.arguments import Parser
from tbwatch.cli.store import located
from tbwatch.config import values
from tbwatch.config.layers import from_flags
from tbwatch.config.options import Option
from tbwatch.config.serving import SERVE_OPTIONS, load_serve_settings
from tbwatch.errors import ConfigError
from tbwatch.selection import Globs
from tbwatch.stats.store import catalog, prune
from tbwatch.stats.store.connection import Connection
from tbwatch.text import counted, printable

_DESCRIPTION = """\
Delete whole runs from a SQLite or PostgreSQL store. A run must match every kind
of option that is given. Watchers and servers can keep running, and do not send
the deleted points again.

examples:
  tbwatch prune --db tbwatch.db --older-than 90d --dry-run
  tbwatch prune --db postgresql://db.example.com/tbwatch --run 'debug/*'
"""


def _age(value: object) -> float:
    if not str(value).strip()[-1:].isalpha():  # 30 would be seconds, and whoever writes it means days.
        raise ConfigError(f"{value!r} has no unit. Write it as in 12h or 30d.")
    return values.duration(value)


# Flags only: a stray variable must not choose what is deleted.
_CHOICES = {
    "run": Option("run", values.globs, "GLOB", "runs with such a name; * also matches /", True),
    "source": Option("source", values.globs, "GLOB", "runs of such a source", True),
    "older_than": Option("older_than", _age, "TIME", "runs whose last write is longer ago, as in 30d"),
}
_DRY_RUN = Option("dry_run", values.boolean, None, "list the runs, and delete nothing")


def main(arguments: Sequence[str]) -> int:
    parser = Parser(prog="tbwatch prune", usage="%(prog)s [OPTIONS]", description=_DESCRIPTION)
    parser.add_options("where", [SERVE_OPTIONS["db"], SERVE_OPTIONS["config"]])
    parser.add_options("what to delete", [*_CHOICES.values(), _DRY_RUN])
    flags, rest = parser.parse_flags(arguments)
    if rest:
        parser.error("`prune` takes options only. Put a glob in quotes, as in --run 'debug/*'")
    if not (chosen := from_flags(flags, _CHOICES)):
        parser.error("Say which runs to delete, with --run, --source or --older-than")
    names, sources = Globs(chosen.get("run", ())), Globs(chosen.get("source", ()))
    horizon = time.time() - chosen["older_than"] if "older_than" in chosen else None

    def is_chosen(run: catalog.Run) -> bool:
        is_old = horizon is None or (run.last_write is not None and run.last_write < horizon)
        return is_old and names.admits(run.run) and sources.admits(run.source)

    variables = {name: os.environ.get(name, "") for name in ("TBWATCH_DB", "TBWATCH_CONFIG")}
    place = load_serve_settings(flags, variables).db
    with located(place) as database, closing(database.connect(create=False)) as db:
        with db.reading():
            runs = catalog.runs(db)
        counts = _prune(
            db, list(filter(is_chosen, runs)), dry_run=flags["dry_run"], by_age=horizon is not None
        )
    _say(
        f"{'Would delete' if flags['dry_run'] else 'Deleted'} {len(counts):,} of {counted(len(runs), 'run')} "
        f"in {database.target}, with {counted(sum(counts), 'point')}."
    )
    return 0


def _prune(db: Connection, runs: list[catalog.Run], *, dry_run: bool, by_age: bool) -> list[int]:
    counts = []
    for run in runs:
        points = (
            prune.count_points(db, run) if dry_run else prune.delete_run(db, run, only_if_unchanged=by_age)
        )
        if points is not None:
            counts.append(points)
            _say(f"{_day(run.last_write):10}  {counted(points, 'point'):>18}  {run.run}  ({run.source})")
    return counts


def _day(moment: float | None) -> str:
    with suppress(OverflowError, OSError, ValueError):
        if moment is not None:
            return time.strftime("%Y-%m-%d", time.localtime(moment))
    return "unknown"


def _say(line: str) -> None:
    with suppress(BrokenPipeError):  # Behind `| head`, the work still ends whole.
        os.write(1, f"{printable(line)}\n".encode())
