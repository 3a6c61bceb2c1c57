"""The SQL store on both databases, and where PostgreSQL is particular."""

import math
import random
import threading
from array import array
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tbwatch import Batch
from tbwatch.database import catalog, locate, prune
from tbwatch.database.write import write
from tbwatch.errors import ConfigError, StoreError
from tests.support.events import EPOCH, A, B, append, log, scalar, scalars
from tests.support.events import write as write_file
from tests.support.outputs import sink_of, sql_rows
from tests.support.postgresql import PASSWORD, query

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


def made(steps, content=0, tag="loss", per_record=1, **fields):
    """Each point's value names its content and its place."""
    count = range(len(steps))
    columns = {
        "tag_index": array("i", [0] * len(steps)),
        "step": array("q", steps),
        "wall_time": array("d", [EPOCH + row for row in count]),
        "value": array("d", [1000 * content + row for row in count]),
        "byte_offset": array("q", [50 * (row // per_record) for row in count]),
        "ordinal": array("I", [row % per_record for row in count]),
        "crc": array("I", [1000 * content + row // per_record for row in count]),
    }
    usual = {"source": "logs", "run": "run", "file": A, "modified": EPOCH, "labels": {}, "tags": [tag]}
    return Batch(**usual | columns | fields)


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


def test_a_repeat_brings_its_labels_and_is_no_write(db, database):
    write(db, [made([1, 2], labels={"team": "a"})])
    write(db, [made([1, 2], labels={"team": "b"}, modified=EPOCH + 9)])
    with db.reading():
        assert [(run.labels, run.last_write) for run in catalog.runs(db)] == [({"team": "b"}, EPOCH)]
    assert [row["labels"] for row in sql_rows(database)] == [{"team": "b"}] * 2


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
    with pytest.raises(StoreError, match="upgraded"):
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


def test_a_new_sqlite_file_can_be_opened_by_many_at_once(tmp_path):
    barrier = threading.Barrier(4)

    def open_each():
        for number in range(100):
            barrier.wait(30)
            with closing(locate(f"{tmp_path}/{number}.db").connect()) as db:
                yield db.id

    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(tuple, [open_each() for _ in range(4)]))) == 1


def test_the_postgresql_sink_outlives_a_crash_of_a_server_that_is_tuned_for_speed(daemon, logs, postgresql):
    url = postgresql.make_database()
    query(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET synchronous_commit = off")
    write_file(logs / A, log(1, 5))
    tbwatch = daemon(sink_of(url), logs)
    tbwatch.until(lambda: tbwatch.metric("tbwatch_points_delivered_total") == 5)
    postgresql.crash()
    append(logs / A, scalars(6, 9))
    try:
        tbwatch.until_logged("sink_failing")
    finally:
        postgresql.start()
    tbwatch.until_logged("sink_recovered")
    assert tbwatch.stop().status == 0
    assert sorted(row["step"] for row in sql_rows(url)) == list(range(1, 10))


def test_a_postgresql_database_that_was_emptied_is_filled_again(daemon, logs, postgresql):
    url = postgresql.make_database()
    write_file(logs / A, log(1, 5))
    tbwatch = daemon(sink_of(url), logs)
    tbwatch.until(lambda: tbwatch.metric("tbwatch_points_delivered_total") == 5)
    query(url, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    tbwatch.until(lambda: tbwatch.metric("tbwatch_points_delivered_total") == 5 + 5)
    assert sorted(row["step"] for row in sql_rows(url)) == list(range(1, 6))


def test_a_new_password_keeps_the_cursors_and_no_password_is_kept_or_shown(run, logs, postgresql, tmp_path):
    url = postgresql.make_database()
    write_file(logs / A, log(1, 5))
    first = run("--once", "--log-level=debug", sink_of(url), logs)
    second = run(
        "--once", f"--sink={url.replace(f':{PASSWORD}', '')}", logs, variables={"PGPASSWORD": PASSWORD}
    )
    assert [each.logs("summary")[0]["delivered"] for each in (first, second)] == [
        {"postgresql": 5},
        {"postgresql": 0},
    ]
    assert PASSWORD not in first.stderr
    assert not any(PASSWORD.encode() in path.read_bytes() for path in (tmp_path / ".tbwatch").iterdir())


@pytest.mark.parametrize(
    ("password", "name", "status", "words"),
    [
        ("sEcReT", "postgres", 1, "Check the user and the password"),
        (PASSWORD, "absent", 1, "createdb"),
        ("sEc@ReT", "postgres", 2, "write @ as %40"),
        ("sEc/ReT", "postgres", 2, "write @ as %40"),
        ("12/ReT", "postgres", 2, "write @ as %40"),
        ("sEc%ReT", "postgres", 2, "write @ as %40"),
        (PASSWORD, "postgres?pasword=sEcReT", 2, "libpq's parameters"),
    ],
)
def test_a_wrong_postgresql_url_is_explained_without_its_password(
    run, logs, postgresql, password, name, status, words
):
    url = postgresql.url(name, password)
    write_file(logs / A, log(1, 5))
    for ended in (
        run("--once", "--drain-timeout=0.2", sink_of(url), logs),
        run("prune", "--db", url, "--run=x"),
    ):
        assert (ended.status, words in ended.stderr) == (status, True), ended.stderr
        assert not any(part in ended.stderr for part in ("sEc", "ReT", PASSWORD))


def test_a_postgresql_database_that_cannot_hold_every_tag_is_refused(postgresql):
    with pytest.raises(ConfigError, match=r"LATIN1.*createdb -E UTF8"):
        locate(postgresql.make_database("ENCODING LATIN1 TEMPLATE template0")).connect()


def test_a_long_batch_keeps_odd_numbers_wherever_they_stand(run, logs, database):
    numbers = [-0.0, math.nan, math.inf, 0.5, 3.0] * 60
    write_file(logs / A, b"".join(scalar(step, value=number) for step, number in enumerate(numbers)))
    assert run("--once", sink_of(database), logs).status == 0
    rows = sorted(sql_rows(database), key=lambda row: row["step"])
    assert [repr(row["value"]) for row in rows] == [*map(repr, numbers)]
