"""`tbwatch prune`: delete runs from a SQL store."""

import os
import re
import time
from collections.abc import Sequence
from contextlib import closing, suppress

from tbwatch.cli import start_logs
from tbwatch.cli.arguments import Parser
from tbwatch.cli.locate import located_store
from tbwatch.cli.output import print_lines
from tbwatch.common.text import counted, printable
from tbwatch.config import values
from tbwatch.config.layers import from_flags, from_variables
from tbwatch.config.options import Option
from tbwatch.config.serving import SERVE_OPTIONS, load_serve_settings
from tbwatch.database import catalog, prune
from tbwatch.database.connection import Connection
from tbwatch.errors import ConfigError
from tbwatch.selection import Globs

_DESCRIPTION = """\
Delete whole runs from a SQLite or PostgreSQL store. A run must match every kind
of option that is given. Watchers and servers can keep running. The deleted
points stay out until a watcher's sink is reset. --run, --source and
--older-than have no variables.

examples:
  tbwatch prune --db tbwatch.db --older-than 90d --dry-run
  tbwatch prune --db postgresql://db.example.com/tbwatch --run 'debug/*'
"""


def _age(value: object) -> float:
    # Whoever writes 30 means days, and 6m may mean months. Read as durations, both would delete nearly all.
    if not re.fullmatch(r"[\d.]+\s*[shd]", str(value).strip().lower()):
        raise ConfigError(f"{value!r} is no age that is beyond doubt. Write s, h or d, as in 12h or 90d.")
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
    switches = {"dry_run": _DRY_RUN}
    dry_run = (from_variables(os.environ, switches) | from_flags(flags, switches)).get("dry_run", False)
    names, sources = Globs(chosen.get("run", ())), Globs(chosen.get("source", ()))
    horizon = time.time() - chosen["older_than"] if "older_than" in chosen else None

    def is_old(run: catalog.StoredRun) -> bool:
        return horizon is None or (run.last_write is not None and run.last_write < horizon)

    variables = {name: os.environ.get(name, "") for name in ("TBWATCH_DB", "TBWATCH_CONFIG")}
    settings = load_serve_settings(flags, variables)
    start_logs(settings.log_format, settings.log_level)  # An upgrade shows its progress.
    with (
        located_store(settings.db) as database,
        closing(database.connect(create=False, read_only=dry_run)) as db,
    ):
        runs = prune.candidates(db)
        named = [run for run in runs if names.admits(run.run) and sources.admits(run.source)]
        counts = _prune(db, list(filter(is_old, named)), dry_run=dry_run, by_age=horizon is not None)
    _say(
        f"{'Would delete' if dry_run else 'Deleted'} {len(counts):,} of {counted(len(runs), 'run')} "
        f"in {database.target}, with {counted(sum(counts), 'point')}."
    )
    if runs and not named:
        _say(f"Globs match whole names, such as the run '{runs[0].run}' of the source '{runs[0].source}'.")
    return 0


def _prune(db: Connection, runs: list[catalog.StoredRun], *, dry_run: bool, by_age: bool) -> list[int]:
    counts = []
    for run in runs:
        points = (
            prune.count_points(db, run) if dry_run else prune.delete_run(db, run, only_if_unchanged=by_age)
        )
        if points is not None:
            counts.append(points)
            size = counted(points, "point")
            _say(f"last write {_day(run.last_write):10}  {size:>18}  {run.run}  ({run.source})")
    return counts


def _day(moment: float | None) -> str:
    with suppress(OverflowError, OSError, ValueError):
        if moment is not None:
            return time.strftime("%Y-%m-%d", time.localtime(moment))
    return "unknown"


def _say(line: str) -> None:
    print_lines([printable(line)])  # Behind `| head`, the work still ends whole.
