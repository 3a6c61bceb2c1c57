"""One store merged into another, whatever each has of a run."""

import json
import math
import os
import random
import time
from array import array
from contextlib import closing
from itertools import chain

import pytest

from tbwatch.database import locate, prune, reports
from tbwatch.database.copying import marks
from tbwatch.database.copying import run as copying
from tbwatch.database.copying.origin import opened
from tbwatch.database.write import write
from tbwatch.model import Hparams, Receipt, slice_batch
from tests.database.test_random_histories import random_history
from tests.support.curve_checks import check_views
from tests.support.events import EPOCH
from tests.support.outputs import sql_rows
from tests.support.reports import incident, typed, verdict
from tests.support.stores import ask, made, span

SEEDS = range(1, 1 + int(os.environ.get("CURVE_SEEDS", "1")))


@pytest.fixture
def source(tmp_path):
    return str(tmp_path / "source.db")


def put(database, *batches, **more):
    """Each in a write of its own, by a watcher that was not reset."""
    with closing(locate(database).connect()) as db:
        for batch in batches or [made([])]:
            write(db, [batch], Receipt("watcher"), **more)


def copy(source, target, note=lambda points, new: None):
    """How many points were new."""
    counts = []

    def count(points, new):
        counts.append(new)
        note(points, new)

    with opened(locate(source), print) as origin, closing(locate(target).connect()) as db:
        marks.copy(origin, db)
        for key in copying.names(origin):
            copying.copy_run(origin, db, key, count)
    return sum(counts)


def prune_all(database):
    with closing(locate(database).connect()) as db:
        for run in prune.candidates(db):
            prune.delete_run(db, run, only_if_unchanged=False)


def values(database, view="scalars", run="run"):
    return sorted(int(row["value"]) for row in sql_rows(database, view) if row["run"] == run)


def as_batch(run, points):
    tags = sorted({point.tag for point in points})
    columns = {"value": "d", "wall_time": "d", "byte_offset": "q", "ordinal": "I"}
    return made(
        [point.step for point in points],
        run=run,
        file=points[0].file,
        tags=tags,
        tag_index=array("i", [tags.index(point.tag) for point in points]),
        crc=array("I", [point.byte_offset + 1 for point in points]),
        head=7,
        **{name: array(code, [getattr(point, name) for point in points]) for name, code in columns.items()},
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_parts_of_random_histories_join_by_the_plain_rule(source, database, seed, monkeypatch):
    rng, runs, given = random.Random(seed), {}, {source: [], database: []}
    monkeypatch.setattr(copying, "_MOST_POINTS", 20)
    monkeypatch.setattr(copying.points, "_WORTH_A_SUM", 1)
    for run in map(str, range(15)):
        runs[run] = []
        for file in random_history(rng, 12, ["loss", "lr", "val"]):
            low, high = sorted(rng.randint(0, len(file)) for _ in range(2))
            shares = [(file, []), ([], file), (file, file), (file[:high], file[low:])]
            shares += [(file[low:], file[:high]), (file, file[:low]), (file, file[:low] + file[high:])]
            for store, share in zip(given, rng.choice(shares), strict=True):
                given[store] += [as_batch(run, share[at : at + 9]) for at in range(0, len(share), 9)]
            runs[run] += file
    for store, batches in given.items():
        put(store, *batches)
    assert seed > 1 or ask(source, "SELECT * FROM tbwatch_waiting")  # The inbox takes part.
    lacking = len([*chain(*runs.values())]) - len(sql_rows(database))
    assert copy(source, database) == lacking
    check_views(database, runs)
    assert copy(source, database) == 0


def content(number, length, **fields):
    """Of a file that is replaced. A later one is written later."""
    times = array("d", [EPOCH + 100 * number + row for row in range(length)])
    return made(span(1, length), number, wall_time=times, **fields)


@pytest.mark.parametrize(
    ("heads", "database"),
    [("told", "sqlite"), ("unknown", "sqlite"), ("kept", "sqlite"), ("told", "postgresql")],
    indirect=["database"],
)
def test_the_contents_of_a_replaced_file_keep_their_order_whichever_store_saw_them(source, database, heads):
    lengths = {1: 6, 2: 5, 3: 4}
    cases = ["12 3", "3 12", "123 3", "13 2", "2 13", "123 1", "12 23", "123 123"]
    for case in cases:
        for store, numbers in zip((source, database), case.split(), strict=True):
            for number in map(int, numbers):
                head = {"told": number, "unknown": None, "kept": 7}[heads]
                put(store, content(number, lengths[number], run=case, head=head))
    copy(source, database)
    assert copy(source, database) == 0
    for case in cases:
        assert values(database, run=case) == span(1000, 1005) + span(2000, 2004) + span(3000, 3003), case
        assert values(database, "curves", case) == span(3000, 3003), case


def test_two_halves_of_a_file_are_one_content_though_a_step_is_in_both(source, database):
    whole = made([2, 4, 6, 8, 6], wall_time=array("d", [EPOCH] * 5), head=7)
    put(database, slice_batch(whole, 0, 3))
    put(source, slice_batch(whole, 3, 5))
    copy(source, database)
    assert values(database, "curves") == [0, 1, 3, 4]


def test_a_file_that_was_cut_back_between_two_copies_has_its_shared_records_once(source, database):
    first, second = content(1, 8, head=7), content(2, 6, head=7)
    for column in ("crc", "value", "wall_time"):
        getattr(second, column)[:3] = getattr(first, column)[:3]
    put(source, first)
    copy(source, database)
    put(source, second)
    assert copy(source, database) == 3
    assert values(database) == span(1000, 1007) + span(2003, 2005)
    assert values(database, "curves") == span(1000, 1002) + span(2003, 2005)


def test_the_start_that_a_file_keeps_when_it_is_cut_back_is_part_of_its_new_content(source, database):
    """Else the late step 2 would begin a content, and cut step 3 as a restart does."""
    first, second = made([1, 2, 3, 1], head=7), made([1, 2, 3, 2, 5], head=7)
    second.crc[3] = 99
    put(source, first)
    copy(source, database)
    put(source, second)
    copy(source, database)
    assert sorted(row["step"] for row in sql_rows(database, "curves")) == [1, 2, 3, 5]


def test_a_copy_that_stops_at_any_write_is_finished_by_the_next(source, tmp_path, monkeypatch):
    monkeypatch.setattr(copying, "_MOST_POINTS", 1)
    put(
        source, content(1, 6), content(2, 4), made([1, 2], tag="lr", file="b"), report=typed(verdict("ended"))
    )
    for last in range(4):
        target, writes = str(tmp_path / f"{last}.db"), iter(range(last))
        with pytest.raises(StopIteration):
            copy(source, target, lambda points, new, writes=writes: new or next(writes))
        copy(source, target)
        for view in ("scalars", "curves", "runs"):
            assert sorted(map(repr, ask(target, f"SELECT * FROM {view}"))) == sorted(
                map(repr, ask(source, f"SELECT * FROM {view}"))
            )


def test_a_file_at_rest_that_is_written_during_the_copy_is_read_again(source, database, monkeypatch):
    monkeypatch.setattr(copying, "_MOST_POINTS", 1)
    whole = [made(span(1, 3000), tag=tag, file=tag) for tag in "abc"]
    put(source, *(slice_batch(each, 0, 1000) for each in whole))
    writes = [whole]
    copy(source, database, lambda points, new: new and writes and put(source, *writes.pop()))
    assert values(database) == sorted(span(0, 2999) * 3)


def test_what_either_store_has_pruned_stays_out(source, database):
    def run(name, stop):
        return slice_batch(made(span(1, 9), run=name, head=7), 0, stop)

    put(source, run("pruned there", 5))
    prune_all(source)
    put(source, run("pruned here", 5), run("goes on", 5), report=typed(verdict("ended", run="pruned here")))
    put(source, hparams=[Hparams("logs", "pruned here", {}, 0, {"lr": 1})])
    copy(source, database)
    prune_all(database)
    put(source, run("goes on", 7))
    assert copy(source, database) == 2
    put(database, run("pruned there", 5), run("pruned here", 5))
    assert [row["run"] for row in ask(database, "SELECT run FROM runs")] == ["goes on"]
    assert values(database, run="goes on") == [5, 6]


def test_the_later_word_on_a_run_stands_in_whichever_store_it_is(source, database):
    def say(store, run, state, lr, watcher, **fields):
        hparams = [Hparams("logs", run, {}, 0, {"lr": lr})]
        report = typed(verdict(state, run=run, last_write=EPOCH, **fields), watcher=watcher)
        put(store, made([1], run=run), report=report, hparams=hparams)

    for run in ("ended there", "ended here", "two watchers"):
        say(source, run, "running", 1, run, incidents=[incident()])
    copy(source, database)
    time.sleep(0.002)  # SQLite's clock counts milliseconds.
    say(source, "ended there", "failed", 2, "ended there", incidents=[incident(), incident(step=6)])
    say(database, "ended here", "finished", 3, "ended here", incidents=[incident()])
    say(source, "two watchers", "failed", 1, "sidecar", evidence=3)
    say(database, "two watchers", "stalled", 1, "central")
    told = ask(database, "SELECT * FROM tbwatch_notices")
    copy(source, database)
    query = "SELECT run, state, number FROM runs JOIN hparams USING (source, run) ORDER BY run"
    assert [tuple(row.values()) for row in ask(database, query)] == [
        ("ended here", "finished", 3),
        ("ended there", "failed", 2),
        ("two watchers", "failed", 1),
    ]
    assert len(ask(database, "SELECT * FROM incidents")) == 4

    say(database, "ended there", "failed", 2, "ended there", incidents=[incident(), incident(step=6)])
    assert ask(database, "SELECT * FROM tbwatch_notices") == told
    assert len(told) == 2


def test_a_watcher_that_still_reports_to_the_old_store_is_not_missed_in_the_new(source, database):
    def events_once_it_is_overdue(store):
        with closing(locate(store).connect()) as db:
            with db.reading():
                (late,) = reports.overdue(db, math.inf)
            reports.give_up(db, late)
        return [json.loads(row["json"])[1] for row in ask(store, "SELECT json FROM tbwatch_notices")]

    put(source, made([1]), report=typed(verdict()))
    copy(source, database)
    assert sorted(events_once_it_is_overdue(source)) == ["running", "silent"]
    assert events_once_it_is_overdue(database) == []


def test_values_and_labels_come_back_from_postgresql_as_they_were(source, postgresql, tmp_path):
    odd = array("d", [-0.0, math.nan, math.inf, -math.inf, 5e-324])
    names = {"run": "a\0␀␛", "tag": "\0", "source": "%s?", "labels": {"team": "\0␀"}}
    put(source, made([-(2**63), -1, 0, 1, 2**63 - 1], value=odd, wall_time=odd[::-1], **names))
    url, back = postgresql.make_database(), str(tmp_path / "back.db")
    assert (copy(source, url), copy(url, back)) == (5, 5)
    assert [repr(row["value"]) for row in sql_rows(back)] == list(map(repr, odd))
    assert repr(sql_rows(back)) == repr(sql_rows(source))
