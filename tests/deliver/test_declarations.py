"""A tag that is declared in one file and used in another gives the same points in any order of arrival."""

import json
from itertools import permutations

import pytest

from tests.support.events import append, header, scalar, tensor_scalar, write
from tests.support.memory_sink import MemorySink
from tests.support.outputs import DATA


def name(number):
    return f"events.out.tfevents.{number}.host"


def bare(first, last):
    return b"".join(tensor_scalar(step) for step in range(first, last + 1))


def declaring(step):
    return tensor_scalar(step, plugin="scalars")


FILES = {
    1: declaring(1),
    2: bare(10, 19) + scalar(20),
    3: bare(29, 29) + declaring(30) + bare(31, 31),
    10: bare(100, 100),
}


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("order", list(permutations(FILES)), ids=str)
def test_each_value_arrives_once_in_whatever_order_the_files_come(rig, sink, logs, order, restarts):
    watcher = rig.start(sink)
    for number in order:
        write(logs / "run" / name(number), header(number) + FILES[number])
        rig.once(sink) if restarts else watcher.look()
    assert sorted(sink.steps) == [1, *range(10, 21), 29, 30, 31, 100]


def test_a_later_file_declares_nothing_for_an_earlier_one_that_grows(rig, sink, logs):
    write(logs / name(2), header(2) + bare(10, 10))
    write(logs / name(3), header(3) + declaring(30))
    rig.once(sink)
    append(logs / name(2), bare(11, 11))
    rig.once(sink)
    assert sink.steps == [30]
    write(logs / name(1), header(1) + declaring(1))
    rig.once(sink)
    assert sink.steps == [30, 1, 10, 11]


def test_a_sink_that_was_away_when_the_declaration_came_gets_the_values_too(rig, sink, logs):
    other = MemorySink("other")
    write(logs / name(2), header(2) + bare(10, 11))
    rig.once(sink, other)
    write(logs / name(1), header(1) + declaring(1))
    rig.once(sink)
    append(logs / name(2), bare(12, 12))
    rig.once(sink, other)
    assert sorted(sink.steps) == sorted(other.steps) == [1, 10, 11, 12]


def test_a_later_file_that_is_deleted_does_not_hold_up_the_one_that_declares(rig, sink, logs):
    for number in (2, 3):
        write(logs / name(number), header(number) + bare(10 * number, 10 * number))
    rig.once(sink)
    write(logs / name(1), header(1) + declaring(1))
    watcher = rig.start(sink, once=True)
    watcher.scan()
    (logs / name(2)).unlink()
    assert (watcher.drain(), sink.steps) == ({"memory"}, [1, 30])


def test_a_state_of_format_1_still_gets_the_values_that_an_earlier_file_declares(run, logs, tmp_path):
    """The sample is what `--once --name=sample --state=state --sink=jsonl:-` made of files 2 and 3."""
    write(tmp_path / "state" / "state.db", (DATA / "states" / "v1-undeclared.db").read_bytes())
    for number, records in {1: declaring(1), 2: bare(10, 19), 3: declaring(30)}.items():
        write(logs / "run" / name(number), header(number) + records)
    rows = run("--once", "--name=sample", "--state=state", "--sink=jsonl:-", logs).stdout.splitlines()
    assert [json.loads(row)["step"] for row in rows] == [1, *range(10, 20)]
