"""The built-in sinks pass the suite of `tbwatch.testing`, and broken ones do not."""

import json
from contextlib import closing
from urllib.parse import unquote

import pytest

from tbwatch.sinks.csv import CsvSink
from tbwatch.sinks.jsonl import JsonlSink
from tbwatch.sinks.mlops import MlopsSink
from tbwatch.sinks.prometheus import PrometheusSink
from tbwatch.sinks.sql import PostgresqlSink, SqliteSink
from tbwatch.sinks.stats import StatsSink
from tbwatch.testing import SinkConformance, make_context
from tests.support.outputs import csv_rows, jsonl_rows, sql_rows
from tests.support.process import Tbwatch
from tests.test_mlops_sink import Mlops


@pytest.fixture
def sink_context(tmp_path):
    return make_context(str(tmp_path / "out"), state_dir=tmp_path)


class TestSqlite(SinkConformance):
    make_sink = SqliteSink

    def read(self, context):
        return sql_rows(context.target)


class TestPostgresql(SinkConformance):
    make_sink = PostgresqlSink

    @pytest.fixture(scope="class")
    @classmethod
    def sink_context(cls, postgresql, tmp_path_factory):
        return make_context(postgresql.make_database(), state_dir=tmp_path_factory.mktemp("state"))

    def read(self, context):
        return sql_rows(context.target)


class TestStats(SinkConformance):
    make_sink = StatsSink

    @pytest.fixture(scope="class")
    @classmethod
    def sink_context(cls, tmp_path_factory):
        directory = tmp_path_factory.mktemp("stats")
        server = Tbwatch(["serve", "--listen=127.0.0.1:0", "--db=served.db"], directory)
        with server.process:
            try:
                yield make_context(server.url(""), state_dir=directory)
            finally:
                server.process.kill()

    def read(self, context):
        return sql_rows(str(context.state_dir / "served.db"))


class TestJsonl(SinkConformance):
    make_sink = JsonlSink
    guarantee = "at least once"

    def read(self, context):
        return jsonl_rows(context.target)


class TestCsv(SinkConformance):
    make_sink = CsvSink
    guarantee = "at least once"

    def read(self, context):
        return csv_rows(context.target)


class TestPrometheus(SinkConformance):
    make_sink = PrometheusSink
    guarantee = "latest value"
    columns = ("source", "run", "tag", "step", "value", "labels")

    @pytest.fixture
    def sink_context(self, tmp_path):
        return make_context(state_dir=tmp_path)

    def read(self, context):
        with closing(PrometheusSink(context)) as restarted:
            restarted.open()
            samples = {family.name: family.samples for family in restarted.collect()}
        for scalar, step in zip(
            samples["tensorboard_scalar"], samples["tensorboard_scalar_step"], strict=True
        ):
            labels = dict(scalar.labels)
            series = {name: labels.pop(name) for name in ("source", "run", "tag")}
            yield {**series, "step": step.value, "value": scalar.value, "labels": labels}


class TestMlops(SinkConformance):
    make_sink = MlopsSink
    guarantee = "at least once"
    columns = ("tag", "wall_time", "value")

    @pytest.fixture
    def sink_context(self, tmp_path):
        with closing(Mlops()) as self.server:
            yield make_context(self.server.sink.removeprefix("--sink=mlops:"), state_dir=tmp_path)

    def read(self, context):
        for _, _, body in self.server.taken:
            statistic = json.loads(json.loads(unquote(body))["value"])
            ((tag, value),) = json.loads(statistic["data"]).items()
            yield {"tag": tag, "wall_time": statistic["timestamp"] / 10**9, "value": value}
