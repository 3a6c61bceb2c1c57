"""The sinks under stress: how each is configured, read back, and held to its guarantee."""

import json
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple
from urllib.parse import unquote

from tests.support.outputs import csv_rows, jsonl_rows, parquet_rows, sql_rows
from tests.support.process import Tbwatch

_PATIENCE = 600


class Sink(NamedTuple):
    table: dict  # In the config file.
    read: Callable  # Gives rows. A torn one makes it raise.
    is_exactly_once: bool

    @property
    def kind(self):
        return self.table["kind"]


def sinks_in_files(directory, parquet_every="50ms"):
    def sink(kind, read, is_exactly_once, **keys):
        target = str(directory / f"out.{kind}")
        return Sink({"kind": kind, "target": target, **keys}, lambda: read(target), is_exactly_once)

    return [
        sink("sqlite", sql_rows, True),
        sink("parquet", parquet_rows, True, write_every=parquet_every),
        sink("jsonl", jsonl_rows, False),
        sink("csv", csv_rows, False),
    ]


def sinks_on_servers(directory, servers):
    """`servers` is an ExitStack, which ends them."""
    from tests.conftest import need
    from tests.support.mlflow import Mlflow
    from tests.support.postgresql import Postgresql, find_programs
    from tests.support.receivers import RemoteWritePrometheus, Rotel
    from tests.test_mlops_sink import Mlops

    def started(server):
        return servers.enter_context(closing(server))

    def mlflow_rows():
        return [
            {"run": run["tags"]["tbwatch.run"], "tag": tag, "step": step, "value": value}
            for run in mlflow.runs()
            for tag, step, _, value in mlflow.history_from_database(run)
        ]

    def mlops_rows():
        bodies = (json.loads(unquote(body)) for _, _, body in mlops.taken)
        data = (json.loads(json.loads(body["value"])["data"]) for body in bodies)
        return [{"tag": tag, "value": value} for each in data for tag, value in each.items()]

    def otlp_rows():  # A kill can fall between a value and its step, and then both come again.
        return [{"run": row["run"], "tag": row["tag"], "value": row["value"]} for row in rotel.points()]

    url = started(Postgresql(need(find_programs(), "PostgreSQL"))).make_database()
    stats = Tbwatch(["serve", "--listen=127.0.0.1:0", "--db=served.db"], directory)
    servers.callback(stats.stop)
    mlflow, mlops = started(Mlflow(directory / "mlflow")), started(Mlops())
    prometheus, rotel = (
        started(RemoteWritePrometheus(directory / "tsdb")),
        started(Rotel(directory / "rotel")),
    )
    return [
        Sink({"kind": "postgresql", "target": url}, lambda: sql_rows(url), True),
        Sink({"kind": "stats", "target": stats.url("")}, lambda: sql_rows(f"{directory}/served.db"), True),
        Sink({"kind": "mlflow", "target": mlflow.url}, mlflow_rows, True),
        Sink({"kind": "remote-write", "target": prometheus.target}, prometheus.points, False),
        Sink({"kind": "otlp", "target": rotel.target}, otlp_rows, False),
        Sink({"kind": "mlops", "target": mlops.sink.partition(":")[2]}, mlops_rows, False),
    ]


def configure(directory, sinks, prometheus=None, **settings):
    """Returns the arguments of a daemon on `directory/logs` that feeds these sinks and `prometheus`."""

    def keys(table):
        return "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())

    tables = [*(sink.table for sink in sinks), {"kind": "prometheus", **(prometheus or {})}]
    settings = {"logdir": str(directory / "logs"), "listen": "127.0.0.1:0", **settings}
    (directory / "tbwatch.toml").write_text(keys(settings) + "".join(f"[[sink]]\n{keys(t)}" for t in tables))
    return [f"--config={directory}/tbwatch.toml"]


def until_caught_up(daemon):
    daemon.until_scanned()
    deadline = time.monotonic() + _PATIENCE
    while daemon.metric("tbwatch_sink_lag_bytes"):
        assert time.monotonic() < deadline, daemon.stderr
        time.sleep(0.2)


def faults_of_gauges(daemon, written):
    latest = {(run, tag): value for run, tag, _, value in written}
    shown = {
        (each.labels["run"], each.labels["tag"]): each.value for each in daemon.samples("tensorboard_scalar")
    }
    wrong = len(latest.items() ^ shown.items())
    print(f"{'prometheus':14}{len(shown):>9,} latest values, {wrong} wrong")
    return [f"prometheus lacks the latest value of {wrong} series"] if wrong else []


def faults_of(sinks, written):
    """Also prints each sink's counts."""
    faults = []
    for sink in sinks:
        rows = sink.read()
        columns = {
            name: at for at, name in enumerate(("run", "tag", "step", "value")) if not rows or name in rows[0]
        }
        got = Counter(tuple(row[name] for name in columns) for row in rows)
        expected = {tuple(point[at] for at in columns.values()) for point in written}
        counts = {
            "lacks": len(expected - got.keys()),
            "invented": len(got.keys() - expected),
            "repeats": got.total() - len(got),
        }
        print(
            f"{sink.kind:14}{got.total():>9,} points;",
            ", ".join(f"{what} {n:,}" for what, n in counts.items()),
        )
        counts["repeats"] *= sink.is_exactly_once
        faults += [f"{sink.kind} {what} {count} points" for what, count in counts.items() if count]
    return faults
