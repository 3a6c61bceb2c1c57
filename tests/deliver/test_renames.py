"""A renamed run is one run, a copy is another, and neither costs a point."""

import math
import os
import shutil
from collections import Counter

import pytest

from tests.support.events import A, B, append, log, scalars, write
from tests.support.hparams import listed, session
from tests.support.jobs import HOST, Log
from tests.support.outputs import jsonl_rows, sink_of, sql_rows


def counts(database):
    return dict(Counter(row["run"] for row in sql_rows(str(database))))


@pytest.fixture
def once(run, logs, tmp_path):
    def once(*arguments):
        ended = run("--once", *arguments, logs)
        assert (ended.status, ended.problems()) == (0, []), ended.stderr
        assert listed(tmp_path / "tbwatch.db").keys() == counts(tmp_path / "tbwatch.db").keys()
        return counts(tmp_path / "tbwatch.db")

    write(logs / "a" / A, log(1, 5) + session(lr=0.1))
    write(logs / "a" / B, log(6, 7, writer=1))
    assert once() == {"a": 7}
    return once


def test_it_keeps_one_name_also_when_it_gets_the_old_one_back(once, logs, tmp_path):
    for old, new in ("a", "b"), ("b", "a"), ("a", "b"):
        os.rename(logs / old, logs / new)
        assert once() == {new: 7}
        assert listed(tmp_path / "tbwatch.db") == {new: {"lr": 0.1}}
    assert once() == {"b": 7}


def test_a_move_by_copying_counts_and_may_have_grown(once, logs):
    shutil.copytree(logs / "a", logs / "b")
    shutil.rmtree(logs / "a")
    append(logs / "b" / B, scalars(8, 9, writer=1))
    assert once() == {"b": 9}


def test_a_copy_stays_a_run_when_its_original_goes_later(once, logs):
    shutil.copytree(logs / "a", logs / "b")
    assert once() == {"a": 7, "b": 7}
    shutil.rmtree(logs / "a")
    assert once() == {"a": 7, "b": 7}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda b: (b / B).unlink(), {"b": 5}),
        (lambda b: write(b / B, log(6, 7, writer=2)), {"b": 7}),
        (lambda b: write(b / B, log(6, 6, writer=1)), {"b": 6}),
        (lambda b: shutil.copytree(b, b.with_name("c")), {"b": 7, "c": 7}),
    ],
    ids=["a file is missing", "other content", "shorter", "two places"],
)
def test_when_unsure_both_stay(once, run, logs, tmp_path, change, expected):
    os.rename(logs / "a", logs / "b")
    change(logs / "b")
    assert run("--once", logs).logs("run_renamed") == []
    assert counts(tmp_path / "tbwatch.db") == {"a": 7, **expected}


@pytest.mark.parametrize("filter", ["--exclude-run=b", "--exclude-tag=loss"])
def test_what_the_new_name_does_not_get_stays_under_the_old(once, run, logs, tmp_path, filter):
    os.rename(logs / "a", logs / "b")
    assert run("--once", filter, logs).status == 0
    assert counts(tmp_path / "tbwatch.db") == {"a": 7}


def test_the_old_name_is_not_missed_after_a_start_that_left_it_out(once, run, logs):
    os.rename(logs / "a", logs / "b")
    assert once() == {"b": 7}
    for filters in ["--exclude-run=a"], []:
        ended = run("--once", *filters, logs)
        assert (ended.status, ended.problems()) == (0, ["selection_changed"])


def test_a_new_run_may_take_the_old_name(once, logs, tmp_path):
    os.rename(logs / "a", logs / "b")
    assert once() == {"b": 7}
    write(logs / "a/events.out.tfevents.4000.host", log(1, 2, writer=2))
    assert once() == once() == {"a": 2, "b": 7}
    assert listed(tmp_path / "tbwatch.db") == {"a": {}, "b": {"lr": 0.1}}


def test_a_sink_that_was_away_hears_of_it_after_two_renames(once, run, logs, tmp_path):
    for old, new in ("a", "b"), ("b", "c"):
        os.rename(logs / old, logs / new)
        assert run("--once", "--sink=jsonl:rows.jsonl", logs).status == 0
    assert once() == {"c": 7}
    assert Counter(row["run"] for row in jsonl_rows(tmp_path / "rows.jsonl")) == {"b": 7, "c": 7}


def test_runs_whose_files_all_have_one_name_are_told_apart(run, logs, tmp_path):
    for number in range(12):
        write(logs / "before" / str(number) / A, log(1, number + 1, writer=number))
    run("--once", logs)
    os.rename(logs / "before", logs / "after")
    run("--once", logs)
    assert counts(tmp_path / "tbwatch.db") == {f"after/{number}": number + 1 for number in range(12)}


@pytest.mark.slow
def test_a_run_is_moved_in_a_bucket(run, bucket, tmp_path):
    bucket.put(f"a/{A}", log(1, 5))
    run("--once", bucket.top)
    bucket.put(f"b/{A}", log(1, 6))
    bucket.delete(f"a/{A}")
    assert (run("--once", bucket.top).status, counts(tmp_path / "tbwatch.db")) == (0, {"b": 6})


@pytest.mark.slow
@pytest.mark.parametrize("by_server", [False, True])
def test_a_live_run_goes_on_and_nothing_is_told_twice(
    daemon, serve, database, logs, hook, trainer, by_server
):
    notify = "--notify", hook.url
    api = serve("--db", database, *notify * by_server)
    sink = [f"--sink=stats:{api.url}"] if by_server else [sink_of(database), *notify]
    tbwatch, process = daemon(*sink, "--sink=prometheus", logs), trainer()
    written = Log(logs / "a", process.pid, HOST).mark(0).log(1, 2, 3).log(4, 5, 6, value=math.nan)
    hook.until(1)
    os.rename(logs / "a", logs / "b")
    written.path = logs / "b" / written.path.name
    written.log(7, value=math.nan)
    tbwatch.until(lambda: counts(database) == {"b": 8})
    for name in "tensorboard_scalar", "tensorboard_run_state":
        tbwatch.until(lambda name=name: {each.labels["run"] for each in tbwatch.samples(name)} == {"b"})
    process.kill()
    hook.until(2)
    assert (tbwatch.stop().problems(), api.tbwatch.stop().problems()) == ([], [])
    assert (hook.told(), listed(database)) == ([("nonfinite", "a"), ("failed", "b")], {"b": {}})


@pytest.mark.slow
def test_a_sink_that_is_down_has_lost_nothing(daemon, logs, tmp_path):
    write(logs / "a" / A, log(1, 5))
    write(tmp_path / "out.db", b"no database" * 100)
    tbwatch = daemon("--sink=sqlite:out.db", "--interval=1h", "--rescan=1h", logs)
    tbwatch.until_logged("found")
    os.rename(logs / "a", logs / "b")
    tbwatch.until_logged("run_renamed")
    (tmp_path / "out.db").unlink()
    tbwatch.until_logged("caught_up")
    assert (tbwatch.stop().problems(), counts(tmp_path / "out.db")) == (["sink_failing"], {"b": 5})


@pytest.mark.slow
def test_a_rename_that_only_a_poll_notices_is_no_loss(daemon, logs, tmp_path):
    """No notification comes from behind a link, as none does from another machine."""
    write(tmp_path / "elsewhere/a" / A, log(1, 5))
    (logs / "x").symlink_to(tmp_path / "elsewhere")
    write(tmp_path / "out.db", b"no database" * 100)
    tbwatch = daemon("--sink=sqlite:out.db", "--rescan=1h", logs)
    tbwatch.until_logged("found")
    os.rename(logs / "x/a", logs / "x/b")
    tbwatch.until_logged("run_renamed")
    (tmp_path / "out.db").unlink()
    tbwatch.until_logged("caught_up")
    assert (tbwatch.stop().problems(), counts(tmp_path / "out.db")) == (["sink_failing"], {"x/b": 5})
