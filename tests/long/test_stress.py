"""A few rounds of `make stress`, so that it keeps working."""

import random

import pytest

from tests.long.stress import kill
from tests.long.stress.checks import faults_of_rows
from tests.long.stress.sinks import CheckedSink, in_files
from tests.long.stress.soak import faults_of_growth
from tests.long.stress.trainers import TrainerPoint


@pytest.mark.slow
def test_a_few_kills_cost_no_point(tmp_path):
    assert kill.run_without_servers(tmp_path, 4, random.Random(1)) == []


def test_the_check_names_what_is_lost_invented_or_doubled():
    first, second, third = (TrainerPoint("run", "file", 50 * n, "loss", n, 1.0, n / 2) for n in (1, 2, 3))
    rows = [point._asdict() for point in (first, first, third)]
    sinks = [CheckedSink("strict", "", rows.copy, rows.__len__), CheckedSink("lax", "", rows.copy)]
    assert [fault.removesuffix(" 1 points") for fault in faults_of_rows(sinks, [first, second])] == [
        "strict lacks", "strict invented", "strict repeats", "lax lacks", "lax invented",
    ]  # fmt: skip


def test_the_check_names_a_torn_line(tmp_path):
    (tmp_path / "out.jsonl").write_text('{"source": "lo')
    (tmp_path / "out.csv").write_text("source,run,tag,file,step\nlogs,run,loss,file\n")
    faults = faults_of_rows([sink for sink in in_files(tmp_path) if not sink.is_exactly_once], [])
    assert [fault.partition(":")[0] for fault in faults] == ["jsonl has a torn row", "csv has a torn row"]


def test_growth_is_a_fault_unless_it_ends_with_the_warm_up():
    samples = [
        {"resident MB": 50 + n / 10, "descriptors": min(n, 20), "largest WAL kB": 4000} for n in range(100)
    ]
    assert [fault.partition(" grew")[0] for fault in faults_of_growth(samples)] == ["resident MB"]
