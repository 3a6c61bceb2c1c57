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
points stay out until a watcher's sink is reset. Of the options under "what to
delete", only --keep-label and --dry-run have variables.

examples:
  tbwatch prune --db tbwatch.db --older-than 90d --dry-run
  tbwatch prune --db postgresql://db.example.com/tbwatch --run 'debug/*'
  tbwatch prune --older-than 30d --label team=vision --keep-label keep=true
"""


def _age(value: object) -> float:
    # Whoever writes 30 means days, and 6m may mean months. Read as durations, both would delete nearly all.
    if not re.fullmatch(r"[\d.]+\s*[shd]", str(value).strip().lower()):
        raise ConfigError(f"{value!r} is no age that is beyond doubt. Write s, h or d, as in 12h or 90d.")
    return values.duration(value)


def _labels(value: object) -> prune.Labels:
    """One key may come with several values."""
    pairs = frozenset(pair for each in values.as_list(value) for pair in values.labels(each).items())
    if any(re.search(r",\s*\w+=", text) for _, text in pairs):
        raise ConfigError("that looks like several labels. Repeat the option for each.")
    return pairs


# Flags only: a stray variable must not choose what is deleted.
_CHOICES = {
    "run": Option("run", values.globs, "GLOB", "runs with such a name; * also matches /", True),
    "source": Option("source", values.globs, "GLOB", "runs of such a source", True),
    "label": Option("label", _labels, "KEY=VALUE", "runs with every such key, and one of its values", True),
    "older_than": Option("older_than", _age, "TIME", "runs at rest for longer than that, as in 30d"),
}
_KEEP = Option("keep_label", _labels, "KEY=VALUE", "but no run that has had such a label", True)
_DRY_RUN = Option("dry_run", values.boolean, None, "list the runs, and delete nothing")
_VARIABLES = ("TBWATCH_DB", "TBWATCH_CONFIG", "TBWATCH_LOG_FORMAT")


def main(arguments: Sequence[str]) -> int:
    parser = Parser(prog="tbwatch prune", usage="%(prog)s [OPTIONS]", description=_DESCRIPTION)
    parser.add_options("where", [SERVE_OPTIONS["db"], SERVE_OPTIONS["config"]])
    parser.add_options("what to delete", [*_CHOICES.values(), _KEEP, _DRY_RUN])
    flags, rest = parser.parse_flags(arguments)
    if rest:
        parser.error("`prune` takes options only. Put a glob in quotes, as in --run 'debug/*'")
    if not (chosen := from_flags(flags, _CHOICES)):
        parser.error("Say which runs to delete, with --run, --source, --label or --older-than")
    guards = {option.key: option for option in (_KEEP, _DRY_RUN)}
    layers = from_variables(os.environ, guards), from_flags(flags, guards)
    keep: prune.Labels = frozenset().union(*(layer.get("keep_label", ()) for layer in layers))
    dry_run = (layers[0] | layers[1]).get("dry_run", False)
    names, sources = Globs(chosen.get("run", ())), Globs(chosen.get("source", ()))
    horizon = time.time() - chosen["older_than"] if "older_than" in chosen else None
    labels = chosen.get("label", frozenset())

    def is_due(run: catalog.StoredRun) -> bool:
        is_old = horizon is None or (run.last_write is not None and run.last_write < horizon)
        return is_old and dict(labels & run.labels.items()).keys() == dict(labels).keys()

    variables = {name: os.environ.get(name, "") for name in _VARIABLES}
    settings = load_serve_settings(flags, variables)
    start_logs(settings.log_format, settings.log_level)  # An upgrade shows its progress.
    with (
        located_store(settings.db) as database,
        closing(database.connect(create=False, read_only=dry_run)) as db,
    ):
        runs = prune.candidates(db)
        for key, value in sorted(prune.never_used(db, labels | keep)):
            _say(f"No run has the label {key}={value}.")
        named = [run for run in runs if names.admits(run.run) and sources.admits(run.source)]
        due = list(filter(is_due, named))
        counts = _prune(db, due, keep, dry_run=dry_run, by_age=horizon is not None)
        if not dry_run:
            prune.forget_reporters(db)
    _say(
        f"{'Would delete' if dry_run else 'Deleted'} {len(counts):,} of {counted(len(runs), 'run')} "
        f"in {database.target}, with {counted(sum(counts), 'point')}."
    )
    if spared := len(due) - len(counts):
        _say(f"Spared {counted(spared, 'run')} for a label to keep, or as still running.")
    if runs and not named:
        _say(f"Globs match whole names, such as the run '{runs[0].run}' of the source '{runs[0].source}'.")
    return 0


def _prune(
    db: Connection, runs: list[catalog.StoredRun], keep: prune.Labels, *, dry_run: bool, by_age: bool
) -> list[int]:
    counts = []
    for run in runs:
        act = prune.count_points if dry_run else prune.delete_run
        points = act(db, run, only_if_unchanged=by_age, keep=keep)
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
