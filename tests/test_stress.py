"""A few rounds of `make stress`, so that it keeps working."""

import random

from tests.stress import kill
from tests.stress.sinks import Sink, faults_of


def test_a_few_kills_cost_no_point(tmp_path):
    assert kill.run_files(tmp_path, 3, random.Random(1)) == []


def test_the_check_names_what_is_lost_invented_or_doubled():
    written = [("run", "loss", step, step) for step in (1, 2)]
    rows = [{"tag": "loss", "value": value} for value in (1, 1, 3)]
    sinks = [Sink({"kind": "strict"}, rows.copy, True), Sink({"kind": "lax"}, rows.copy, False)]
    assert [fault.rsplit(" ", 2)[0] for fault in faults_of(sinks, written)] == [
        "strict lacks", "strict invented", "strict repeats", "lax lacks", "lax invented",
    ]  # fmt: skip
