"""The sinks under stress: how each is configured and read back, and what it promises."""

import functools
import json
import math
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow.parquet

from tests.long.stress.trainers import TrainerPoint
from tests.support import postgresql
from tests.support.mlflow import Mlflow
from tests.support.mlops import Mlops
from tests.support.outputs import csv_rows, jsonl_rows, parquet_rows, query, sql_rows
from tests.support.process import Tbwatch
from tests.support.receivers import RemoteWritePrometheus, Rotel
from tests.support.tiers import need

_COUNT = "SELECT count(*) AS count FROM scalars"


class CheckedSink(NamedTuple):
    kind: str
    target: str
    read: Callable  # Gives all rows. A torn one makes it raise ValueError.
    count: Callable | None = None  # Of its rows, quickly. Only a sink that is exactly once has it.
    columns: tuple = TrainerPoint._fields  # Those that it keeps unaltered.
    refusal: Callable = lambda point: None  # The reason for which it must refuse a point.
    options: tuple = ()

    @property
    def is_exactly_once(self):
        return self.count is not None


def in_files(directory, parquet_every="50ms"):
    database, parquet, jsonl, csv = (f"{directory}/out.{end}" for end in ("db", "parquet", "jsonl", "csv"))
    rows_in = functools.cache(lambda file: pyarrow.parquet.read_metadata(file).num_rows)
    return [
        CheckedSink(
            "sqlite", database, lambda: sql_rows(database), lambda: query(database, _COUNT)[0]["count"]
        ),
        CheckedSink(
            "parquet",
            parquet,
            lambda: parquet_rows(parquet),
            lambda: sum(map(rows_in, Path(parquet).glob("*.parquet"))),
            options=(("write_every", parquet_every),),
        ),
        CheckedSink("jsonl", jsonl, lambda: _whole_rows(jsonl, jsonl_rows)),
        CheckedSink("csv", csv, lambda: _whole_rows(csv, csv_rows)),
    ]


def on_sql_servers(directory, servers):
    """`servers` is an ExitStack, which ends them."""
    programs = need(postgresql.find_programs(), "PostgreSQL")
    url = servers.enter_context(closing(postgresql.Postgresql(programs))).make_database()
    served = f"{directory}/served.db"
    stats = Tbwatch(["serve", "--listen=127.0.0.1:0", f"--db={served}"], directory)
    servers.callback(stats.stop)
    return [
        CheckedSink(
            "postgresql", url, lambda: sql_rows(url), lambda: postgresql.query(url, _COUNT)[0]["count"]
        ),
        CheckedSink(
            "stats", stats.url(""), lambda: sql_rows(served), lambda: query(served, _COUNT)[0]["count"]
        ),
    ]


def on_other_servers(directory, servers):
    mlflow = servers.enter_context(closing(Mlflow(directory / "mlflow")))
    # With a window, since two files of a run can be sent in either order.
    prometheus = servers.enter_context(closing(RemoteWritePrometheus(directory / "tsdb", "1d")))
    rotel = servers.enter_context(closing(Rotel(directory / "rotel")))
    mlops = servers.enter_context(closing(Mlops()))

    def mlflow_rows():
        return [
            {"run": run["tags"]["tbwatch.run"], "tag": tag, "step": step, "value": value}
            for run in mlflow.runs()
            for tag, step, _, value in mlflow.history_from_database(run)
        ]

    def mlflow_count():  # The server begins with a run of its own.
        sql = "SELECT count(*) AS count FROM metrics JOIN tags USING (run_uuid) WHERE tags.key = ?"
        return query(directory / "mlflow/mlflow.db", sql, "tbwatch.run")[0]["count"]

    def otlp_rows():  # A kill can fall between a value and its step, and then both come again.
        rows = rotel.points()
        steps = {(row["run"], row["tag"], row["wall_time"]): row["step"] for row in rows if row["step"]}
        return [row | {"step": steps.get((row["run"], row["tag"], row["wall_time"]))} for row in rows]

    def mlops_rows():
        # A kill can cut a request short, which only this small server would take.
        whole = (body for _, headers, body in mlops.taken if len(body) == int(headers["Content-Length"] or 1))
        bodies = (json.loads(unquote(body)) for body in whole)
        data = (json.loads(json.loads(body["value"])["data"]) for body in bodies)
        return [{"tag": tag, "value": float(value)} for each in data for tag, value in each.items()]

    curve = {"columns": ("run", "tag", "step", "value"), "refusal": _bad_time}
    return [
        CheckedSink("mlflow", mlflow.url, mlflow_rows, mlflow_count, **curve),
        CheckedSink("remote-write", prometheus.target, prometheus.points, **curve),
        CheckedSink("otlp", rotel.target, otlp_rows, **curve),
        CheckedSink(
            "mlops",
            mlops.sink.partition(":")[2],
            mlops_rows,
            columns=("tag", "value"),
            refusal=lambda point: "nonfinite" if math.isnan(point.value) else _bad_time(point),
        ),
    ]


def _bad_time(point):
    return "bad_time" if point.wall_time < 0 else None


def _whole_rows(path, read):
    if not Path(path).read_bytes().endswith(b"\n"):
        raise ValueError("the last line has no end")
    return read(path)
