"""The sink `prometheus`: the latest values on /metrics, kept in the state directory across restarts."""

import json
import math
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence

import structlog
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric

from tbwatch.common.database import Schema, UnusableDatabase, open_database, run_script, transaction
from tbwatch.config import values
from tbwatch.config.layers import parse
from tbwatch.errors import ConfigError, StateError
from tbwatch.model import Batch
from tbwatch.sinks.checks import refuse_unknown_options
from tbwatch.sinks.latest import Latest, Run, RunKey, Series
from tbwatch.sinks.protocol import SinkContext

log = structlog.get_logger()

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
    [lambda db: run_script(db, "ALTER TABLE runs ADD stray_time REAL NOT NULL DEFAULT 0")],
)


class PrometheusSink:
    target = ""

    def __init__(self, context: SinkContext) -> None:
        refuse_unknown_options(context, ("max_series", "expire_after"))
        if context.target:
            raise ConfigError("it takes no target. Write just prometheus, and give the address to --listen.")
        self._latest = Latest(
            parse(values.positive_integer, context.options.get("max_series", 20_000), "max_series"),
            parse(values.period, context.options.get("expire_after", "1d"), "expire_after"),
        )
        self._shard = context._shard
        self._path = str(context.state_dir / "prometheus.db")
        self._db: sqlite3.Connection | None = None
        self._lock = threading.Lock()  # Scrapes come from other threads.

    def open(self) -> str:
        try:
            self._db, database_id = open_database(self._path, _SCHEMA, durable=True)
        except UnusableDatabase as error:
            raise StateError(f"{self._path} {error}. Delete it to have it made anew from the logs.") from None
        runs = _load(self._db)
        with self._lock:
            self._latest.restore(runs)
            if self._shard:  # A run that has moved to another shard would look stalled here.
                self._latest.keep_only(self._shard.owns)
            self._latest.expire(time.time())
            self._latest.enforce_cap(time.time())
        return database_id

    def write(self, batches: Sequence[Batch]) -> None:
        assert self._db
        now = time.time()
        with self._lock:
            had_evicted = self._latest.evicted
            for batch in batches:
                self._latest.add(batch, now)
            self._latest.enforce_cap(now)
            _save(self._db, self._latest)
        if self._latest.evicted and not had_evicted:
            message = (
                "There are more series than max_series, so some are left off /metrics. "
                "Raise it, or narrow this sink with include_tag or include_run."
            )
            log.warning("series_evicted", message=message)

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
            self._latest.expire(time.time())
            for (source, name), run in self._latest.runs.items():
                labels = {**json.loads(run.labels), "source": source, "run": name}
                last_write.add_sample(last_write.name, labels, run.last_write)
                if moment := run.last_wall_time(time.time()):
                    wall_time.add_sample(wall_time.name, labels, moment)
                nonfinite.add_sample(f"{nonfinite.name}_total", labels, run.nonfinite)
                for tag, series in run.series.items():
                    tagged = {**labels, "tag": tag}
                    scalar.add_sample(scalar.name, tagged, series.value)
                    step.add_sample(step.name, tagged, series.step)
        evicted = CounterMetricFamily(
            "tbwatch_series_evicted", "Series left off /metrics for max_series.", value=self._latest.evicted
        )
        yield from (scalar, step, last_write, wall_time, nonfinite, evicted)


def _load(db: sqlite3.Connection) -> dict[RunKey, Run]:
    runs = {(source, name): Run(*fields) for source, name, *fields in db.execute("SELECT * FROM runs")}
    for source, name, tag, *fields in db.execute("SELECT * FROM series ORDER BY received"):
        runs[source, name].series[tag] = Series._make(
            math.nan if field is None else field for field in fields
        )
    return runs


def _save(db: sqlite3.Connection, latest: Latest) -> None:
    with transaction(db):
        for key in {(source, name) for source, name, _ in latest.changed}:
            if run := latest.runs.get(key):
                fields = (run.labels, run.last_write, run.nonfinite, run.last_nonfinite, run.stray_time)
                db.execute("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?)", (*key, *fields))
            else:
                db.execute("DELETE FROM runs WHERE source = ? AND run = ?", key)
        for source, name, tag in latest.changed:
            if (run := latest.runs.get((source, name))) and (series := run.series.get(tag)):
                db.execute(
                    "INSERT OR REPLACE INTO series VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                    (source, name, tag, *series),
                )
            else:
                db.execute("DELETE FROM series WHERE source = ? AND run = ? AND tag = ?", (source, name, tag))
    latest.changed.clear()
