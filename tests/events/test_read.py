"""`tbwatch.read` and its batches."""

import os
import subprocess
import sys
import threading

import pyarrow as pa
import pytest

import tbwatch
from tbwatch.storage.local import LocalStorage
from tests.support.events import A, B, flipped, header, log, scalar, tensor_scalar, write
from tests.support.outputs import DATA, expected_rows, jsonl_rows, points

COLUMNS = [
    "source",
    "run",
    "tag",
    "step",
    "wall_time",
    "value",
    "file",
    "byte_offset",
    "ordinal",
    "crc",
    "labels",
]


def steps_in(logdir):
    return [step for batch in tbwatch.read(logdir) for step in batch.step]


def test_arrow_and_pandas_hold_the_expected_scalars(decoder):
    import pandas as pd  # Slow to import.

    expected = points(expected_rows(DATA / "writers.expected.jsonl.gz"))
    with pytest.warns(RuntimeWarning, match="damage_skipped: .*tf2-non-utf8-tag.* at byte 140") as warned:
        batches = list(tbwatch.read(DATA / "writers"))
    table = pa.concat_tables(batch.to_arrow() for batch in batches)
    frame = pd.concat(batch.to_pandas() for batch in batches)
    assert (len(warned), sum(map(len, batches))) == (1, expected.total())
    assert table.column_names == list(frame.columns) == COLUMNS
    assert points(table.to_pylist()) == points(frame.to_dict("records")) == expected


def test_it_reads_past_fresh_damage_in_name_order_and_writes_nothing(logs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(logs / B, header(1) + tensor_scalar(4))
    write(logs / A, tensor_scalar(1, plugin="scalars") + flipped(scalar(2)) + scalar(3))
    with pytest.warns(RuntimeWarning, match="damage_skipped"):
        assert steps_in(logs.as_uri()) == [1, 3, 4]
    assert os.listdir() == ["logs"]


def test_numbers_in_file_names_are_compared_as_numbers(logs):
    write(logs / f"{A}-9", tensor_scalar(9, plugin="scalars"))
    write(logs / f"{A}-10", tensor_scalar(10))
    assert steps_in(logs) == [9, 10]


@pytest.mark.parametrize("readers", [1, 4])
def test_a_declaration_counts_from_its_record_on_and_in_its_run_alone(logs, monkeypatch, readers):
    monkeypatch.setattr(LocalStorage, "readers", readers)
    write(logs / "a" / f"{A}-2", tensor_scalar(1))
    write(logs / "a" / f"{A}-3", tensor_scalar(2) + tensor_scalar(3, plugin="scalars") + tensor_scalar(4))
    write(logs / "a" / f"{A}-10", tensor_scalar(5))
    write(logs / "b" / f"{A}-11", tensor_scalar(6))
    assert steps_in(logs) == [3, 4, 5]
    write(logs / "a" / f"{A}-1", tensor_scalar(0, plugin="scalars"))
    assert steps_in(logs) == [0, 1, 2, 3, 4, 5]


def test_a_storage_gets_as_many_reads_at_once_as_it_wants_and_one_for_a_small_file(logs, monkeypatch):
    def read(storage, path, start, end):
        asked.append(path)
        together.wait(timeout=30)
        return (logs / path).read_bytes()[start:end]

    asked, together = [], threading.Barrier(4)
    for step in range(4):
        write(logs / f"{A}-{step}", log(step, step))
    monkeypatch.setattr(LocalStorage, "readers", 4)
    monkeypatch.setattr(LocalStorage, "read", read)
    assert (steps_in(logs), len(asked)) == ([0, 1, 2, 3], 4)


@pytest.mark.parametrize("readers", [1, 4])
def test_a_file_that_is_replaced_meanwhile_is_read_again(logs, monkeypatch, readers):
    monkeypatch.setattr(LocalStorage, "readers", readers)
    monkeypatch.setattr(LocalStorage, "window", 200)
    write(logs / A, log(1, 20))
    batches = tbwatch.read(logs)
    assert next(batches).step[0] == 1
    write(logs / A, log(101, 120, writer=1))
    with pytest.warns(RuntimeWarning, match="file_replaced"):
        assert [step for batch in batches for step in batch.step] == list(range(101, 121))


def test_what_can_be_read_comes_before_the_error(logs):
    for run in "abc":
        write(logs / run / A, log(1, 1))
    batches = tbwatch.read(logs)
    assert next(batches).run == "a"
    os.remove(logs / "b" / A)
    assert next(batches).run == "c"
    with pytest.raises(FileNotFoundError):
        next(batches)


def test_a_missing_extra_is_named(logs, monkeypatch):
    write(logs / A, log(1, 1))
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ModuleNotFoundError, match="pip install pyarrow"):
        next(tbwatch.read(logs)).to_arrow()


def test_it_loads_nothing_heavy(logs):
    write(logs / A, log(1, 1))
    code = f"import sys, tbwatch; assert list(tbwatch.read({str(logs)!r})); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"numpy", "pandas", "pyarrow", "rich", "structlog", "tensorboard", "watchdog"}.isdisjoint(loaded)


def test_the_watcher_too_takes_declarations_in_the_order_of_names(run, logs, tmp_path):
    write(logs / "both" / f"{A}-9", tensor_scalar(1, plugin="scalars"))
    write(logs / "both" / f"{A}-10", tensor_scalar(2))
    write(logs / "late" / f"{A}-10", tensor_scalar(4))
    first = run("--once", "--sink=jsonl:out.jsonl", logs)
    assert [line["file"] for line in first.logs("undeclared_tag")] == [str(logs / "late" / f"{A}-10")]
    write(logs / "late" / f"{A}-9", tensor_scalar(3, plugin="scalars"))
    run("--once", "--sink=jsonl:out.jsonl", logs)
    assert [row["step"] for row in jsonl_rows(tmp_path / "out.jsonl")] == [1, 2, 3, 4]
