"""The sink `prometheus`: the latest values on /metrics, kept in the state directory across restarts."""

import json
import math
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence

import structlog
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric

from tbwatch.analysis.curves import File
from tbwatch.analysis.latest import SeriesPoint
from tbwatch.common.database import Schema, UnusableDatabase, open_database, run_script, transaction
from tbwatch.config import values
from tbwatch.config.layers import parse
from tbwatch.errors import ConfigError, StateError
from tbwatch.model import Batch, Rename, RunKey
from tbwatch.sinks.latest import Shown, ShownRun, ShownSeries
from tbwatch.sinks.notices import Notices
from tbwatch.sinks.options import refuse_unknown_options
from tbwatch.sinks.protocol import SinkContext
from tbwatch.sinks.seen import Seen

log = structlog.get_logger()

# Adds the tables of `Seen`, which take over the counts. -9e999 is SQLite's -inf.
_TO_VERSION_3 = """
CREATE TABLE seen_runs (
    id INTEGER PRIMARY KEY, source TEXT NOT NULL, run TEXT NOT NULL, received REAL NOT NULL DEFAULT -9e999,
    modified REAL NOT NULL DEFAULT -9e999, wall_time REAL NOT NULL DEFAULT -9e999,
    grew REAL NOT NULL DEFAULT -9e999, nonfinite INTEGER NOT NULL DEFAULT 0,
    unkeyed INTEGER NOT NULL DEFAULT 0, unkeyed_until REAL NOT NULL DEFAULT -9e999, UNIQUE (source, run)
);
CREATE INDEX seen_runs_by_age ON seen_runs (received);
CREATE TABLE seen_files (
    id INTEGER PRIMARY KEY, run INTEGER NOT NULL REFERENCES seen_runs ON DELETE CASCADE, name TEXT NOT NULL,
    head INTEGER, modified REAL NOT NULL, written REAL NOT NULL, size INTEGER NOT NULL, UNIQUE (run, name)
);
CREATE TABLE seen_nonfinite (
    file INTEGER REFERENCES seen_files ON DELETE CASCADE, byte_offset INTEGER, ordinal INTEGER, crc INTEGER,
    PRIMARY KEY (file, byte_offset, ordinal, crc)
) WITHOUT ROWID;
INSERT INTO seen_runs (source, run, received, nonfinite, unkeyed, unkeyed_until)
    SELECT source, run, max(received), nonfinite, nonfinite,
        max(stray_time, max(CASE WHEN wall_time <= received + 86400 THEN wall_time ELSE 0 END))
    FROM runs JOIN series USING (source, run) GROUP BY source, run;
ALTER TABLE runs RENAME TO old_runs;
CREATE TABLE runs (
    source TEXT, run TEXT, labels TEXT NOT NULL, last_write REAL NOT NULL, stray_time REAL NOT NULL,
    PRIMARY KEY (source, run)
) WITHOUT ROWID;
INSERT INTO runs SELECT source, run, labels, min(last_write, received), stray_time
    FROM old_runs JOIN seen_runs USING (source, run);
DROP TABLE old_runs
"""
_SCHEMA = Schema(
    "prometheus",
    """
CREATE TABLE runs (
    source TEXT, run TEXT, labels TEXT NOT NULL, last_write REAL NOT NULL, nonfinite INTEGER NOT NULL,
    last_nonfinite TEXT NOT NULL, PRIMARY KEY (source, run)
) WITHOUT ROWID;
CREATE TABLE series (
    source TEXT, run TEXT, tag TEXT, value, step INTEGER NOT NULL, wall_time REAL, file TEXT NOT NULL,
    received REAL NOT NULL, PRIMARY KEY (source, run, tag)
) WITHOUT ROWID
""",
    [
        lambda db: run_script(db, "ALTER TABLE runs ADD stray_time REAL NOT NULL DEFAULT 0"),
        lambda db: run_script(db, _TO_VERSION_3),
    ],
)


class PrometheusSink:
    target = ""
    ignores_repeats = True

    def __init__(self, context: SinkContext) -> None:
        refuse_unknown_options(context, ("max_series", "expire_after"))
        if context.target:
            raise ConfigError("it takes no target. Write just prometheus, and give the address to --listen.")
        self._shown = Shown(
            parse(values.positive_integer, context.options.get("max_series", 20_000), "max_series"),
            parse(values.period, context.options.get("expire_after", "1d"), "expire_after"),
        )
        self._shard = context.shard
        self._path = str(context.state_dir / "prometheus.db")
        self._db: sqlite3.Connection | None = None
        self._seen: Seen | None = None
        self._notices = Notices()
        self._lock = threading.Lock()  # Scrapes come from other threads.

    def open(self) -> str:
        try:
            self._db, database_id = open_database(self._path, _SCHEMA, durable=True)
        except UnusableDatabase as error:
            raise StateError(f"{self._path} {error}. Delete it to have it made anew from the logs.") from None
        self._seen = Seen(self._db, self._shown.expire_after)
        runs = _load(self._db)
        with self._lock:
            self._shown.restore(runs)
            if self._shard:  # A run that has moved to another shard would look stalled here.
                self._shown.drop([key for key in runs if not self._shard.owns(key[1])])
            self._shown.expire(time.time())
            self._shown.enforce_cap(time.time())
        return database_id

    def write(self, batches: Sequence[Batch]) -> None:
        assert self._db
        assert self._seen
        now, had_evicted = time.time(), self._shown.evicted
        with transaction(self._db):
            sightings = [(batch, self._seen.note(batch, now)) for batch in batches if batch]
            with self._lock:
                for batch, sighting in sightings:
                    self._shown.add(batch, sighting, now)
                self._shown.enforce_cap(now)
                _save(self._db, self._shown)
            self._seen.save(now)
        if old := [batch for batch, sighting in sightings if not sighting.is_recent]:
            message = (
                "Points that are older than expire_after, such as this run's, are left off /metrics. "
                "A run shows once it writes again."
            )
            self._notices.give("info", "old_logs_left_off", message, source=old[0].source, run=old[0].run)
        if self._shown.evicted and not had_evicted:
            message = (
                "There are more series than max_series, so some are left off /metrics. "
                "Raise it, or narrow this sink with include_tag or include_run."
            )
            log.warning("series_evicted", message=message)

    def write_renames(self, renames: Sequence[Rename]) -> None:
        assert self._db
        with transaction(self._db), self._lock:
            self._shown.drop((rename.source, rename.old) for rename in renames)
            _save(self._db, self._shown)

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def collect(self) -> Iterator[Metric]:
        scalar = GaugeMetricFamily("tensorboard_scalar", "The latest value of a tag.")
        step = GaugeMetricFamily("tensorboard_scalar_step", "The step of the latest value.")
        last_write = GaugeMetricFamily(
            "tensorboard_run_last_write_timestamp_seconds",
            "When the run last wrote a scalar, by the store's clock.",
        )
        wall_time = GaugeMetricFamily(
            "tensorboard_run_last_wall_time_seconds",
            "When the run last wrote a scalar, by the trainer's clock.",
        )
        nonfinite = CounterMetricFamily("tensorboard_nonfinite_values", "NaN and infinite values in the run.")
        with self._lock:
            self._shown.expire(time.time())
            for (source, name), run in self._shown.runs.items():
                labels = {**json.loads(run.labels), "source": source, "run": name}
                last_write.add_sample(last_write.name, labels, run.last_write)
                if moment := run.last_wall_time(time.time()):
                    wall_time.add_sample(wall_time.name, labels, moment)
                nonfinite.add_sample(f"{nonfinite.name}_total", labels, run.nonfinite)
                for tag, (point, _) in run.series.items():
                    tagged = {**labels, "tag": tag}
                    scalar.add_sample(scalar.name, tagged, point.value)
                    step.add_sample(step.name, tagged, point.step)
        evicted = CounterMetricFamily(
            "tbwatch_series_evicted", "Series left off /metrics for max_series.", value=self._shown.evicted
        )
        yield from (scalar, step, last_write, wall_time, nonfinite, evicted)


def _load(db: sqlite3.Connection) -> dict[RunKey, ShownRun]:
    seen = "coalesce(grew, 0), coalesce(nonfinite, 0)"  # A run that nobody scraped may outlast that row.
    query = f"SELECT runs.*, {seen} FROM runs LEFT JOIN seen_runs USING (source, run)"
    runs = {(source, name): ShownRun(*fields) for source, name, *fields in db.execute(query)}
    query = "SELECT * FROM series ORDER BY received"
    for source, name, tag, value, step, wall_time, file, received in db.execute(query):
        wall_time, value = (math.nan if stored is None else stored for stored in (wall_time, value))
        runs[source, name].series[tag] = ShownSeries(
            SeriesPoint(File(file), step, wall_time, value), received
        )
    return runs


def _save(db: sqlite3.Connection, shown: Shown) -> None:
    runs, series, gone_runs, gone_series = [], [], [], []
    for (source, name), tags in shown.changed.items():
        if run := shown.runs.get((source, name)):
            runs.append((source, name, run.labels, run.last_write, run.stray_time))
        else:
            gone_runs.append((source, name))
        for tag in tags:
            if run and tag in run.series:
                (file, step, wall_time, value), received = run.series[tag]
                series.append((source, name, tag, value, step, wall_time, file.name, received))
            else:
                gone_series.append((source, name, tag))
    db.executemany("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?)", runs)
    db.executemany("INSERT OR REPLACE INTO series VALUES (?, ?, ?, ?, ?, ?, ?, ?)", series)
    db.executemany("DELETE FROM runs WHERE source = ? AND run = ?", gone_runs)
    db.executemany("DELETE FROM series WHERE source = ? AND run = ? AND tag = ?", gone_series)
    shown.changed.clear()
