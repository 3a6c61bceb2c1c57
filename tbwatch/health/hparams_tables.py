"""One source's rows of hyperparameters in `health.db`. Every failure is a StateError."""

import json
import os
from collections.abc import Mapping
from typing import NamedTuple

from tbwatch.analysis.hparams import Combined
from tbwatch.health.database import HealthDatabase, as_json
from tbwatch.model import Config, parent, run_name

_OF_RUN = "WHERE source = ? AND run = ?"


class FileConfigs(NamedTuple):
    version: str
    configs: list[Config]


class Standing(NamedTuple):
    hparams: Combined
    start: str  # A new one sends them again, since it brings back a run that a store has pruned.


class Known(NamedTuple):
    versions: dict[str, str]  # By path.
    uncombined: set[str]  # The runs with configs that their hyperparameters may lack.
    folders: frozenset[str]


class HparamsTables:
    def __init__(self, database: HealthDatabase, source: str) -> None:
        self._database, self._source = database, source

    def clear(self) -> None:
        with self._database.writing() as db:
            for table in ("configs", "hparams"):
                db.execute(f"DELETE FROM {table} WHERE source = ?", (self._source,))

    def known(self) -> Known:
        rows = self._database.rows
        files = rows("SELECT path, version, run, is_new FROM configs WHERE source = ?", self._source)
        folders = rows("SELECT folders FROM hparams WHERE source = ?", self._source)
        return Known(
            {os.fsdecode(path): version for path, version, *_ in files if version},
            {run for *_, run, is_new in files if is_new},
            frozenset(folder for (each,) in folders for folder in json.loads(each)),
        )

    def configs_of(self, run: str) -> dict[str, FileConfigs]:
        """By path."""
        query = f"SELECT path, version, configs FROM configs {_OF_RUN} ORDER BY path"
        return {
            os.fsdecode(path): FileConfigs(version, [Config(*each) for each in json.loads(configs)])
            for path, version, configs in self._database.rows(query, self._source, run)
        }

    def save_configs(self, files: Mapping[str, FileConfigs]) -> None:
        rows = (
            (self._source, run_name(parent(path)), os.fsencode(path), version, as_json(configs))
            for path, (version, configs) in files.items()
        )
        with self._database.writing() as db:
            db.executemany("INSERT OR REPLACE INTO configs VALUES (?, ?, ?, ?, ?, 1)", rows)

    def save_hparams(self, runs: Mapping[str, Standing | None]) -> None:
        """Those that have changed get a revision. With None, the sinks hear no more of that run's."""
        with self._database.revising() as (db, next_revision):
            for run, standing in runs.items():
                key = self._source, run
                db.execute(f"UPDATE configs SET is_new = 0 {_OF_RUN} AND is_new", key)
                if not standing:
                    db.execute(f"DELETE FROM hparams {_OF_RUN}", key)
                    continue
                (values, wall_time, folders), start = standing
                before = db.execute(f"SELECT start, folders, mapping FROM hparams {_OF_RUN}", key).fetchone()
                if (before or values) and (texts := (start, as_json(folders), as_json(values))) != before:
                    row = next_revision(), *key, wall_time, *texts
                    db.execute("INSERT OR REPLACE INTO hparams VALUES (?, ?, ?, ?, ?, ?, ?)", row)
