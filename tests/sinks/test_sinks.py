"""Each built-in sink, through the public protocol."""

import csv
import dataclasses
import io
import math
import os
import shutil
import time

import pytest

import tbwatch
from tbwatch.sinks.csv import CsvSink
from tbwatch.sinks.jsonl import JsonlSink
from tbwatch.sinks.prometheus import PrometheusSink
from tbwatch.sinks.sql import SqliteSink
from tests.support.events import EPOCH, A, B, log, scalar, write
from tests.support.outputs import csv_rows, jsonl_rows, query, sqlite_rows

TEXT_SINKS = [(JsonlSink, jsonl_rows), (CsvSink, csv_rows)]


@pytest.fixture
def batch(tmp_path):
    def batch(data, file=A, run="r", **fields):
        shutil.rmtree(tmp_path / "logs", ignore_errors=True)
        write(tmp_path / "logs" / run / file, data)
        (read,) = tbwatch.read(tmp_path / "logs")
        return dataclasses.replace(read, **fields)

    return batch


@pytest.fixture
def store(tmp_path):
    """Opens a sink on `out`, writes each batch and closes it."""

    def store(kind, *batches, **options):
        target = "" if kind is PrometheusSink else str(tmp_path / "out")
        sink = kind(tbwatch.SinkContext(target=target, options=options, once=False, state_dir=tmp_path))
        try:
            sink.open()
            for batch in batches:
                sink.write([batch])
        finally:
            sink.close()
        return sink

    return store


def curve(tmp_path):
    return sorted((row["step"], row["wall_time"] - EPOCH) for row in sqlite_rows(tmp_path / "out", "curves"))


def test_sqlite_keeps_each_point_once_however_replays_overlap(store, batch, tmp_path):
    store(SqliteSink, batch(log(1, 3)), batch(log(1, 5)), batch(log(1, 2)), batch(log(1, 5)))
    assert len(sqlite_rows(tmp_path / "out")) == 5
    assert curve(tmp_path) == [(step, step) for step in range(1, 6)]


def test_sqlite_gives_new_labels_to_new_points_alone(store, batch, tmp_path):
    store(SqliteSink, batch(log(1, 2), labels={"a": "1"}), batch(log(1, 3), labels={"a": "2'\""}))
    labels = {row["step"]: row["labels"] for row in sqlite_rows(tmp_path / "out")}
    assert labels == {1: {"a": "1"}, 2: {"a": "1"}, 3: {"a": "2'\""}}


def test_sqlite_stores_nan_as_null(store, batch, tmp_path):
    store(SqliteSink, batch(scalar(1, value=math.nan, wall_time=math.nan)))
    assert query(tmp_path / "out", "SELECT step, wall_time, value FROM scalars") == [
        {"step": 1, "wall_time": None, "value": None}
    ]


def test_curves_follows_file_names_and_not_the_order_of_delivery(store, batch, tmp_path):
    store(SqliteSink, batch(log(2, 3, writer=1), B), batch(log(1, 5), A))
    assert curve(tmp_path) == [(1, 1), (2, 10_002), (3, 10_003)]


def test_curves_shows_a_file_that_is_put_back_after_a_replacement(store, batch, tmp_path):
    store(SqliteSink, batch(log(1, 3)), batch(log(1, 2, writer=1)))
    assert curve(tmp_path) == [(1, 10_001), (2, 10_002)]
    store(SqliteSink, batch(log(1, 3)))
    assert (curve(tmp_path), len(sqlite_rows(tmp_path / "out"))) == ([(1, 1), (2, 2), (3, 3)], 5)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "read"), TEXT_SINKS)
def test_a_row_cut_at_any_byte_is_taken_off(store, batch, tmp_path, kind, read):
    tag = 'looks like an end}"\n,1,2,3,"{}"\n'
    first, second = batch(scalar(1, tag)), batch(scalar(2, tag), labels={"a": '}"'})
    store(kind, first)
    one_row = os.path.getsize(tmp_path / "out")
    store(kind, second)
    whole = (tmp_path / "out").read_bytes()
    for size in range(len(whole) + 1):
        write(tmp_path / "out", whole[:size])
        store(kind, batch(scalar(3)))
        kept = [1] * (size >= one_row - 1) + [2] * (
            size >= len(whole) - 1
        )  # A row may lack only its newline.
        assert [row["step"] for row in read(tmp_path / "out")] == [*kept, 3], whole[:size]


def test_jsonl_leaves_someone_elses_last_line_alone(store, batch, tmp_path):
    write(tmp_path / "out", b"my notes")
    store(JsonlSink, batch(scalar(1)))
    assert (tmp_path / "out").read_bytes().startswith(b'my notes\n{"source"')


def test_csv_goes_on_in_a_file_that_another_program_saved(store, batch, tmp_path):
    store(CsvSink, batch(log(1, 2)))
    saved = io.StringIO()
    csv.writer(saved, lineterminator="\n").writerows(csv.reader(io.StringIO((tmp_path / "out").read_text())))
    write(tmp_path / "out", saved.getvalue().encode())
    store(CsvSink, batch(scalar(3)))
    assert [row["step"] for row in csv_rows(tmp_path / "out")] == [1, 2, 3]


@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", "  =1", "\uff1d1", "'quoted"]
)
def test_no_csv_text_is_a_formula_and_all_of_it_comes_back(store, batch, tmp_path, text):
    store(CsvSink, batch(scalar(1, text, value=-2), f"{text}.tfevents", run=text, source=text))
    with open(tmp_path / "out", newline="", encoding="utf-8") as file:
        (row,) = csv.DictReader(file)
    assert (row["source"], row["run"], row["tag"], row["file"]) == (*[f"'{text}"] * 3, f"'{text}.tfevents")
    assert row["value"] == "-2.0"


def gauges(sink, name="tensorboard_scalar"):
    return {
        s.labels.get("tag"): s.value for family in sink.collect() for s in family.samples if s.name == name
    }


def test_prometheus_shows_the_last_value_in_a_file_whatever_its_step_or_time(store, batch):
    assert gauges(store(PrometheusSink, batch(scalar(9)), batch(scalar(9) + scalar(2, wall_time=-1)))) == {
        "loss": 1
    }


@pytest.mark.parametrize(
    ("wall_time", "shown"),
    [(EPOCH - 1, 9), *((each, 10) for each in (EPOCH + 1, EPOCH, 0, -1, math.nan, math.inf, EPOCH * 1000))],
)
@pytest.mark.parametrize("order", [1, -1])
def test_between_files_dates_decide_or_else_names_also_across_a_restart(
    store, batch, wall_time, shown, order
):
    first, second = [
        batch(scalar(2, value=9, wall_time=EPOCH), f"{A}-9"),
        batch(scalar(1, value=10, wall_time=wall_time), f"{A}-10"),
    ][::order]
    store(PrometheusSink, first)
    assert gauges(store(PrometheusSink, second)) == {"loss": shown}


@pytest.mark.parametrize("how", ["one batch", "one file", "two files", "two files, backwards"])
def test_step_0_leaves_the_gauge_alone_and_is_still_the_last_write(store, batch, how):
    trained, stray = scalar(23), scalar(0, value=9, wall_time=EPOCH + 500)
    batches = {
        "one batch": [batch(trained + stray)],
        "one file": [batch(trained), batch(stray)],
        "two files": [batch(trained, A), batch(stray, B)],
        "two files, backwards": [batch(stray, B), batch(trained, A)],
    }
    for sink in (store(PrometheusSink, *batches[how]), store(PrometheusSink)):
        assert (gauges(sink), gauges(sink, "tensorboard_scalar_step")) == ({"loss": 11.5}, {"loss": 23})
        assert gauges(sink, "tensorboard_run_last_wall_time_seconds") == {None: EPOCH + 500}


def test_a_tag_with_no_steps_shows_its_last_value(store, batch):
    assert gauges(store(PrometheusSink, batch(scalar(0, value=1)), batch(scalar(0, value=2)))) == {"loss": 2}


@pytest.mark.parametrize("step", [0, 1])
@pytest.mark.parametrize(
    ("wall_time", "shown"),
    [(EPOCH, [EPOCH]), (1.3e9, [1.3e9]), (3600, []), (4e9, []), (1e18, []), (math.nan, [])],
)
def test_prometheus_shows_a_runs_wall_time_only_if_it_is_a_real_date(store, batch, step, wall_time, shown):
    sink = store(PrometheusSink, batch(scalar(step, wall_time=wall_time) + scalar(1, tag="b", wall_time=5)))
    (family,) = (each for each in sink.collect() if each.name == "tensorboard_run_last_wall_time_seconds")
    assert [sample.value for sample in family.samples] == shown


def test_prometheus_keeps_its_values_and_counts_a_replayed_nan_once(store, batch):
    diverged, now = scalar(1, value=math.inf) + scalar(2, value=math.nan), time.time()
    store(PrometheusSink, batch(diverged, modified=now - 456))
    assert math.isnan(gauges(store(PrometheusSink))["loss"])
    sink = store(PrometheusSink, batch(diverged + scalar(3, value=math.nan), modified=now - 123))
    assert gauges(sink, "tensorboard_nonfinite_values_total") == {None: 3}
    assert gauges(sink, "tensorboard_run_last_write_timestamp_seconds") == {None: now - 123}


def test_prometheus_counts_what_its_cap_drops(store, batch):
    sink = store(PrometheusSink, batch(b"".join(scalar(1, tag) for tag in "abc")), max_series=2)
    assert (len(gauges(sink)), gauges(sink, "tbwatch_series_evicted_total")) == (2, {None: 1})
    assert gauges(store(PrometheusSink)) == gauges(sink)
