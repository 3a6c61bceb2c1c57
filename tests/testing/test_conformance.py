"""The built-in sinks pass the suite of `tbwatch.testing`, and broken ones do not."""

import json
import math
import time
import uuid
from collections import Counter
from contextlib import closing, suppress
from urllib.parse import unquote

import pytest

from tbwatch import ConfigError
from tbwatch.model import NUMBER_COLUMNS
from tbwatch.sinks.csv import CsvSink
from tbwatch.sinks.jsonl import JsonlSink
from tbwatch.sinks.mlops import MlopsSink
from tbwatch.sinks.prometheus import PrometheusSink
from tbwatch.sinks.protocol import TooLarge
from tbwatch.sinks.sql import PostgresqlSink, SqliteSink
from tbwatch.sinks.stats import StatsSink
from tbwatch.testing import SinkConformance, make_batch, make_context
from tests.support.mlops import Mlops
from tests.support.outputs import csv_rows, jsonl_rows, sql_rows
from tests.support.process import Tbwatch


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


class Sound:
    """Keeps points by key in `context.options["store"]`. Each subclass has one fault."""

    key = ("source", "run", "file", "byte_offset", "crc", "ordinal")
    target = "memory"

    def __init__(self, context):
        if context.options.keys() != {"store"}:
            raise ConfigError("unknown key")
        self.store = context.options["store"]

    def open(self): ...

    def write(self, batches):
        reasons = Counter()
        for batch in batches:
            shared = {name: getattr(batch, name) for name in ("source", "run", "file", "labels")}
            for row, index in enumerate(batch.tag_index):
                numbers = {name: getattr(batch, name)[row] for name in NUMBER_COLUMNS}
                reasons[self.put({**shared, "tag": batch.tags[index], **numbers})] += 1
        del reasons[None]
        return reasons

    def put(self, point):
        """Returns the reason for a refusal."""
        self.store[tuple(point[name] for name in self.key)] = point

    def close(self): ...


class Buffers(Sound):
    def open(self):
        self.real, self.store = getattr(self, "real", self.store), {}

    def close(self):
        getattr(self, "real", {}).update(self.store)


class DoublesAReplay(Sound):
    def put(self, point):
        self.store[len(self.store)] = point


class SkipsABatchThatBeginsWithARepeat(Sound):
    def write(self, batches):
        known = {point["wall_time"] for point in self.store.values()}
        return super().write([batch for batch in batches if batch.wall_time[0] not in known])


class KeysByStep(Sound):
    key = ("run", "tag", "step")


class KeysWithoutCrc(Sound):
    key = ("source", "run", "file", "byte_offset", "ordinal")


class KeysByTime(Sound):
    key = ("run", "tag", "wall_time")


class TakesOneBatch(Sound):
    def write(self, batches):
        return super().write(batches[:1])


class DropsNanInSilence(Sound):
    def put(self, point):
        return None if math.isnan(point["value"]) else super().put(point)


class RoundsSteps(Sound):
    def put(self, point):
        return super().put(point | {"step": float(point["step"])})


class FailsForOneTag(Sound):
    def put(self, point):
        if "\0" in point["tag"]:
            raise ValueError("400 Bad Request")
        return super().put(point)


class FailsForOneTime(Sound):
    def put(self, point):
        time.gmtime(point["wall_time"])
        return super().put(point)


class RefusesTheWriteForOneTag(Sound):
    def write(self, batches):
        if any("" in batch.tags for batch in batches):
            return {"bad_tag": sum(map(len, batches))}
        return super().write(batches)


class RefusesEverything(Sound):
    def put(self, point):
        return "no"


class StoresWhatItRefuses(Sound):
    def put(self, point):
        return super().put(point) or ("newline" if "\n" in point["run"] else None)


class CountsAReasonOnce(Sound):
    def put(self, point):
        return super().put(point) if math.isfinite(point["value"]) else "nonfinite"

    def write(self, batches):
        return dict.fromkeys(super().write(batches), 1)


class ReturnsTrue(Sound):
    def write(self, batches):
        return not super().write(batches)


class SwallowsErrors(Sound):
    def write(self, batches):
        with suppress(OSError):
            super().write(batches)


class ChangesBatches(Sound):
    def write(self, batches):
        super().write(batches)
        batches[0].value.reverse()


class EmptiesOnOpen(Sound):
    def open(self):
        self.store.clear()


class HasANewIdEachTime(Sound):
    def open(self):
        return uuid.uuid4().hex


class HasANewTargetEachTime(Sound):
    target = property(lambda self: uuid.uuid4().hex)


class ClosesOnlyWhenOpen(Sound):
    def open(self):
        self.connection = object()

    def close(self):
        del self.connection


class WritesInItsConstructor(Sound):
    def __init__(self, context):
        super().__init__(context)
        (context.state_dir / "made").write_text("")


class IgnoresOptions(Sound):
    def __init__(self, context):
        self.store = context.options["store"]


class SoundInPortions(Sound):
    points_per_write = 3

    def write(self, batches):
        assert sum(map(len, batches)) <= 3
        if sum(map(len, batches)) == 3:
            raise TooLarge
        return super().write(batches)


def failures(sink, state_dir, only="", **declared):
    """The messages of the suite's tests that fail."""

    class Suite(SinkConformance):
        make_sink = sink

        def read(self, context):
            return context.options["store"].values()

    suite, messages = Suite(), []
    vars(suite).update(declared)
    for name in dir(suite):
        if name.startswith("test_") and only in name:
            try:
                getattr(suite, name)(make_context(state_dir=state_dir, options={"store": {}}))
            except AssertionError as error:
                messages.append(str(error))
    return messages


@pytest.mark.parametrize("sink", [Sound, SoundInPortions])
def test_the_sink_that_the_faults_are_added_to_passes(sink, tmp_path):
    assert failures(sink, tmp_path) == []


@pytest.mark.parametrize(
    ("sink", "test", "message"),
    [
        (Buffers, "when_write_returns", "Do not buffer"),
        (DoublesAReplay, "replay", "points are doubled"),
        (SkipsABatchThatBeginsWithARepeat, "replay", "points are lost"),
        (KeysByStep, "repeated_steps", "(run, tag, step) is no key"),
        (KeysWithoutCrc, "key", "crc=7"),
        (KeysByTime, "stand_still", "points are lost"),
        (TakesOneBatch, "several_batches", "Store every batch"),
        (DropsNanInSilence, "values", "value=nan"),
        (RoundsSteps, "extreme_steps", "say how in `stored_as`"),
        (FailsForOneTag, "tags", r"for the tag 'a\x00b' among ordinary points"),
        (FailsForOneTime, "absurd", "for the wall_time 1e+300"),
        (RefusesTheWriteForOneTag, "tags", "at most 1 may be refused"),
        (RefusesEverything, "when_write_returns", "at most 0 may be refused"),
        (StoresWhatItRefuses, "awkward_runs", "counted as refused"),
        (CountsAReasonOnce, "values", "Count each refused point once"),
        (ReturnsTrue, "when_write_returns", "write() returned True"),
        (SwallowsErrors, "failed_write", "let errors out"),
        (ChangesBatches, "when_write_returns", "changed its batches"),
        (EmptiesOnOpen, "reopening", "points are lost"),
        (HasANewIdEachTime, "store_id", "each new id gets everything again"),
        (HasANewTargetEachTime, "target", "The cursors hang on it"),
        (ClosesOnlyWhenOpen, "close", "before open()"),
        (WritesInItsConstructor, "constructor", "Move that to open()"),
        (IgnoresOptions, "option", "Raise tbwatch.ConfigError"),
    ],
)
def test_a_broken_sink_is_told_what_is_wrong(sink, test, message, tmp_path):
    (failure,) = failures(sink, tmp_path, test)
    assert message in failure


@pytest.mark.parametrize(
    ("sink", "declared", "message"),
    [
        (SkipsABatchThatBeginsWithARepeat, {"guarantee": "at least once"}, "points are lost"),
        (Buffers, {"guarantee": "latest value"}, "Do not buffer"),
        (Sound, {"guarantee": "latest value"}, "replaced by a later value"),
        (Sound, {"guarantee": "at most once"}, "Set `guarantee`"),
        (DropsNanInSilence, {"columns": ("tag", "value")}, "value=nan"),
        (Sound, {"columns": ("tag",)}, "Set `columns`"),
        (Sound, {"stored_as": lambda point: point | {"tag": point["tag"].lower()}}, "two tags one name"),
    ],
)
def test_no_declaration_excuses_a_fault(sink, declared, message, tmp_path):
    assert message in "".join(failures(sink, tmp_path, **declared))


def test_made_batches_have_keys_that_come_from_content(sink_context):
    first, second = ("loss", 1, 10.0, 0.5), ("lr", 1, 11.0, 0.25)
    with closing(SqliteSink(sink_context)) as sink:
        sink.open()
        for points in ([first], [first, first], [second]):
            sink.write([make_batch(points, run="exp", labels={"a": "b"})])
    rows = sql_rows(sink_context.target)
    assert sorted((r["tag"], r["step"], r["wall_time"], r["value"]) for r in rows) == [first, first, second]
    assert [(row["run"], row["labels"]) for row in rows] == [("exp", {"a": "b"})] * 3
    with pytest.raises(ValueError, match="never empty"):
        make_batch([])
