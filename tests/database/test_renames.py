"""The store drops the old name of a run only if the new one has every point."""

from array import array
from collections import Counter
from contextlib import closing
from dataclasses import replace

import pytest

from tbwatch.database import locate, notices, prune, reports
from tbwatch.database.write import write
from tbwatch.model import Hparams, Receipt, Rename, slice_batch
from tests.support.events import EPOCH, B
from tests.support.reports import incident, typed, verdict
from tests.support.stores import ask, made, span


@pytest.fixture
def db(database):
    with closing(locate(database).connect()) as db:
        yield db


def files(run, **fields):
    """A start, and a restart that hides two of its points."""
    later = array("d", [EPOCH + 10, EPOCH + 11])
    return [made(span(1, 4), run=run, **fields), made([3, 4], 1, run=run, file=B, wall_time=later, **fields)]


def store(db, run, batches=None):
    said = typed(verdict(run=run, incidents=[incident()]))
    write(
        db,
        files(run) if batches is None else batches,
        Receipt("a"),
        said,
        [Hparams("logs", run, {}, 0, {"a": 1})],
    )


def rename(db, old="old", new="new", source="logs"):
    return write(db, [], Receipt("a"), renames=[Rename(source, old, new)]).writes


def points(database):
    return Counter(row["run"] for row in ask(database, "SELECT run FROM scalars"))


def names(database):
    views = " UNION ".join(f"SELECT run FROM {view}" for view in ("scalars", "runs", "incidents", "hparams"))
    return sorted(row["run"] for row in ask(database, views))


def test_a_run_is_renamed_there_and_back_and_a_repeat_changes_nothing(db, database):
    store(db, "old")
    for old, new in (("old", "new"), ("new", "old")):
        store(db, new)
        before = rename(db, new, new)
        assert [rename(db, old, new), rename(db, old, new), rename(db, new, old)] == [before + 1] * 3
        assert (names(database), points(database)) == ([new], {new: 6})
    assert [len(ask(database, f"SELECT * FROM tbwatch_{name}")) for name in ("runs", "pruned")] == [1, 0]


LACKING = {
    "the end": lambda a, b: [a, slice_batch(b, 0, 1)],
    "a hidden point": lambda a, b: [slice_batch(a, 0, 3), b],
    "the start": lambda a, b: [slice_batch(a, 1, 4), b],
    "a tag": lambda a, b: files("new", tag="other"),
    "a file's name": lambda a, b: [made(span(1, 4), run="new", file="another"), b],
    "a file's content": lambda a, b: [made(span(1, 4), 2, run="new"), b],
    "every point": lambda a, b: [],
}


def test_both_stay_if_the_new_run_lacks_anything(db, database):
    for what, lacking in LACKING.items():
        sent = [*files("old"), *lacking(*files("new"))]
        write(
            db, [replace(batch, source=what) for batch in sent], report=typed(verdict(run="new", source=what))
        )
        rename(db, source=what)
    assert points(database)["old"] == 6 * len(LACKING)


def test_both_stay_if_the_new_run_is_absent_or_pruned(db, database):
    store(db, "old", [])
    rename(db)
    store(db, "new")
    prune.delete_run(db, prune.candidates(db)[0], only_if_unchanged=False)
    store(db, "new")
    rename(db)
    assert names(database) == ["old"]


def test_the_new_run_may_have_gone_on_and_hide_what_the_old_one_shows(db, database):
    for run in ("old", "new"):  # In SQLite, the last points wait in the inbox.
        for step in range(4):
            write(db, [slice_batch(files(run)[0], step, step + 1)])
    write(db, [files("new")[1], made([1], run="new", tag="once filtered out", file="third")])
    rename(db)
    assert points(database) == {"new": 7}


def test_a_watcher_that_lags_brings_back_only_what_it_sends_until_it_sees_the_rename(db, database):
    for run in ("old", "new"):
        store(db, run)
    rename(db)
    write(db, [slice_batch(files("old")[0], 2, 4)], Receipt("lags"))
    assert points(database) == {"old": 2, "new": 6}
    rename(db)
    assert points(database) == {"new": 6}


def test_a_dropped_run_does_not_fall_silent(db):
    for run in ("old", "new"):
        store(db, run)
    rename(db)
    with db.writing():
        db.change("UPDATE tbwatch_reporters SET valid_until = 1")
        (late,) = reports.overdue(db, db.now())
    reports.give_up(db, late)
    with db.reading():
        assert [each.run for each in notices.between(db, 0, 99, 0) if each.event == "silent"] == ["new"]


def test_the_work_for_a_rename_is_linear(tmp_path):
    """Counted in SQLite's own instructions. Half of the points are hidden."""
    work = Counter()
    with closing(locate(str(tmp_path / "store.db")).connect()) as db:
        for size in (500, 2000):
            write(db, [made(sorted(span(1, size) * 2), run=run, source=str(size)) for run in ("old", "new")])
            db._db.set_progress_handler(lambda size=size: work.update([size]), 100)
            rename(db, source=str(size))
            db._db.set_progress_handler(None, 0)
        assert db.rows("SELECT run FROM runs") == [("new",)] * 2
    assert work[2000] < 4.2 * work[500]
