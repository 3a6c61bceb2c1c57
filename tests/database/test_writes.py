"""What a write to the SQL store keeps, on both databases."""

import math
import random
import threading
from array import array
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tbwatch.database import catalog, locate, prune
from tbwatch.database.write import write
from tbwatch.errors import ConfigError, RemoteError
from tbwatch.model import Receipt
from tests.support.events import EPOCH, A, B, scalar
from tests.support.events import write as write_file
from tests.support.outputs import sink_of, sql_rows
from tests.support.stores import made

AWKWARD = [
    "",
    "a\0b",
    "a␀b",
    "␛",
    "␛␀\0",
    "\\u0000",
    "\\\0",
    "%s ? '\";--",
    "🙂\n",
    "".join(map(str, range(4000))),
]


@pytest.fixture
def db(database):
    with closing(locate(database).connect()) as connection:
        yield connection


def test_any_text_comes_back_and_no_two_texts_merge(db, database):
    write(db, [made([1], tag=text, run=text, source=text, file=text, labels={"k": text}) for text in AWKWARD])
    with db.reading():
        assert {(run.source, run.run, run.labels["k"]) for run in catalog.runs(db)} == {
            (t, t, t) for t in AWKWARD
        }
        assert [catalog.tags(db, text, text, 9, 0) for text in AWKWARD] == [[text] for text in AWKWARD]
    rows = [(r["source"], r["run"], r["tag"], r["file"], r["labels"]["k"]) for r in sql_rows(database)]
    assert sorted(rows) == sorted((text,) * 5 for text in AWKWARD)


def test_the_latest_value_is_the_last_in_its_file_and_between_files_by_date_or_else_by_name(db):
    def latest_after(*wall_times, **fields):
        write(db, [made([9, 3][: len(wall_times)], wall_time=array("d", wall_times), **fields)])
        with db.reading():
            (latest,) = catalog.latest(db, None, None, None, 9, 0)
        revisions.append(latest.revision)
        return latest.step, latest.value

    revisions = []
    assert latest_after(EPOCH + 9, EPOCH + 5) == (3, 1)
    assert latest_after(EPOCH + 4, file=B, content=1) == (3, 1)
    assert latest_after(1e18, file="ahead", content=2) == (3, 1)
    assert latest_after(math.nan, file="clockless", content=3) == (3, 1)
    assert latest_after(EPOCH + 6, file="0", content=4) == (9, 4000)
    assert latest_after(7.0, file="simulated", content=5) == (9, 5000)
    assert latest_after(EPOCH + 9, EPOCH + 5) == (9, 5000)  # A repeat is nothing new.
    assert (len(set(revisions)), revisions[-1]) == (6, revisions[-2])


@pytest.mark.parametrize(
    ("receipt", "team"), [(None, "a"), (Receipt("other"), "a"), (Receipt("same", was_reset=True), "b")]
)
def test_a_repeat_is_no_write_and_brings_its_labels_only_after_a_reset(db, database, receipt, team):
    write(db, [made([1, 2], labels={"team": "a"})])
    write(db, [made([1, 2], labels={"team": "b"}, modified=EPOCH + 9)], receipt)
    with db.reading():
        assert [(run.labels, run.last_write) for run in catalog.runs(db)] == [({"team": team}, EPOCH)]
    assert [row["labels"] for row in sql_rows(database)] == [{"team": team}] * 2


def test_a_batch_with_more_tags_than_a_query_takes_parameters(db, database):
    batch = made([1] * 1200, tags=list(map(str, range(1200))), tag_index=array("i", range(1200)))
    write(db, [batch, batch])
    assert sorted((int(row["tag"]), row["value"]) for row in sql_rows(database)) == [
        (n, n) for n in range(1200)
    ]


def test_a_write_that_fails_stores_nothing(db, database):
    with pytest.raises(UnicodeEncodeError):
        write(db, [made([1]), made([1], tag="\ud800")])
    write(db, [made([5], run="next")])
    assert [row["run"] for row in sql_rows(database)] == ["next"]


def test_a_run_that_is_written_after_it_was_chosen_by_age_is_spared(db, database):
    write(db, [made([1])])
    (chosen,) = catalog.runs(db)
    write(db, [made([1, 2], modified=EPOCH + 1)])
    assert prune.delete_run(db, chosen, only_if_unchanged=True) is None
    assert prune.delete_run(db, chosen, only_if_unchanged=False) == 2


def test_an_upgrade_by_a_newer_release_stops_the_writes_of_this_one(db, database):
    with closing(locate(database).connect()) as other, other.writing():
        other.change("UPDATE tbwatch_meta SET value = '99' WHERE key = 'version'")
    with pytest.raises(RemoteError, match="upgraded"):
        write(db, [made([1])])
    with pytest.raises(ConfigError, match=r"newer tbwatch.*Upgrade"):
        locate(database).connect()
    assert sql_rows(database) == []


def test_writers_that_start_together_on_the_same_runs_in_other_orders_all_succeed(database):
    barrier = threading.Barrier(6)

    def writer(seed):
        rng = random.Random(seed)
        barrier.wait()
        with closing(locate(database).connect()) as db:
            for count in range(1, 6):
                runs = rng.sample("abcdef", 6)
                write(db, [made(range(count), run=run, labels={"run_name": run}) for run in runs])
            return db.id

    with ThreadPoolExecutor(6) as threads:
        assert len(set(threads.map(writer, range(6)))) == 1
    stored = sorted((row["run"], row["step"]) for row in sql_rows(database, "curves"))
    assert stored == [(run, step) for run in "abcdef" for step in range(5)]


@pytest.mark.slow
def test_a_new_sqlite_file_can_be_opened_by_many_at_once(tmp_path):
    barrier = threading.Barrier(4)

    def open_each():
        for number in range(100):
            barrier.wait(30)
            with closing(locate(f"{tmp_path}/{number}.db").connect()) as db:
                yield db.id

    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(tuple, [open_each() for _ in range(4)]))) == 1


def test_a_long_batch_keeps_odd_numbers_wherever_they_stand(run, logs, database):
    numbers = [-0.0, math.nan, math.inf, 0.5, 3.0] * 60
    write_file(logs / A, b"".join(scalar(step, value=number) for step, number in enumerate(numbers)))
    assert run("--once", sink_of(database), logs).status == 0
    rows = sorted(sql_rows(database), key=lambda row: row["step"])
    assert [repr(row["value"]) for row in rows] == [*map(repr, numbers)]
