"""The real files go to every sink at once, and each accounts for every point."""

from contextlib import ExitStack, closing

from tests.support.mlflow import Mlflow
from tests.support.mlops import Mlops
from tests.support.outputs import (
    DATA,
    SHARED,
    csv_rows,
    expected_rows,
    jsonl_rows,
    parquet_rows,
    points,
    sql_rows,
)
from tests.support.receivers import RemoteWritePrometheus, Rotel
from tests.support.tiers import THOROUGH


def test_delivered_and_refused_add_up_to_what_was_read(launch, serve, postgresql, tmp_path):
    logdirs = [SHARED / "public", SHARED / "writers"] if THOROUGH and SHARED.exists() else [DATA / "writers"]
    read = [
        row for each in logdirs for row in expected_rows(each.with_name(f"{each.name}.expected.jsonl.gz"))
    ]
    url, api = postgresql.make_database(), serve("--db=served.db")
    with ExitStack() as servers:
        mlflow = servers.enter_context(closing(Mlflow(tmp_path / "mlflow")))
        prometheus = servers.enter_context(closing(RemoteWritePrometheus(tmp_path / "tsdb", "100y", "100y")))
        rotel = servers.enter_context(closing(Rotel(tmp_path / "rotel")))
        mlops = servers.enter_context(closing(Mlops()))
        sinks = [
            "sqlite:out.db", url, f"stats:{api.url}", "parquet:out", "jsonl:out.jsonl", "csv:out.csv",
            "prometheus", f"mlflow:{mlflow.url}", prometheus.sink, rotel.sink,
        ]  # fmt: skip
        tbwatch = launch("--once", mlops.sink, *(f"--sink={sink}" for sink in sinks), *logdirs)
        tbwatch.process.wait(600)  # MLflow is slow, and mlops sends a request for each point.
        stored = {
            "mlflow": sum(len(mlflow.history_from_database(run)) for run in mlflow.runs()),
            "remote-write": len(prometheus.points()),
            "otlp": len(rotel.points()),
            "mlops": len(mlops.taken),
        }

    assert (tbwatch.wait().status, tbwatch.logs("sink_failing")) == (3, [])  # One record is no valid Event.
    (summary,) = tbwatch.logs("summary")
    delivered, refused = summary["delivered"], summary["refused"]
    accounted = [count + sum(refused.get(sink, {}).values()) for sink, count in delivered.items()]
    assert accounted == [len(read)] * 11
    assert stored == {sink: delivered[sink] for sink in refused}
    whole = [
        *map(sql_rows, (str(tmp_path / "out.db"), url, str(tmp_path / "served.db"))),
        parquet_rows(tmp_path / "out"),
        jsonl_rows(tmp_path / "out.jsonl"),
        csv_rows(tmp_path / "out.csv"),
    ]
    assert [points(rows) for rows in whole] == [points(read)] * 6
