"""`tbwatch copy`."""

import math
import shutil
import socket
import time

import pytest

from tests.support.api import batch
from tests.support.curve_checks import check_views
from tests.support.events import A, append, log, scalars, write
from tests.support.outputs import DATA, sql_rows
from tests.support.postgresql import PASSWORD
from tests.support.reports import incident, send, verdict
from tests.support.samples import write_history
from tests.support.stores import contents

SAMPLES = [*sorted(DATA.glob("formats/*/rich.db")), DATA / "interrupted" / "sqlite-3.db"]


def rows(database):
    return sorted(repr(sorted(row.items())) for row in sql_rows(database))


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.parent.name)
def test_each_released_format_arrives_whole_and_is_left_as_it_is(run, postgresql, tmp_path, sample):
    (tmp_path / "alone").mkdir()
    source, url = str(shutil.copy(sample, tmp_path / "alone")), postgresql.make_database()
    before = contents(source)
    ended = run("copy", source, url)
    assert (ended.status, contents(source)) == (0, before), ended.stderr
    assert PASSWORD not in ended.stdout + ended.stderr
    check_views(url, write_history(tmp_path / "history").runs)
    assert rows(url) == rows(source)


def answers(api):
    found = {name: api.listed(name) for name in ("sources", "runs", "tags", "latest", "incidents", "hparams")}
    for each in found["latest"]:
        del each["revision"]  # It means something only within one store.
    return repr([found, api.everything(), api.everything(view="curves")])


def test_a_team_moves_while_its_jobs_run_and_end(run, serve, daemon, postgresql, hook, logs, tmp_path):
    source, url = str(tmp_path / "tbwatch.db"), postgresql.make_database()
    old = serve("--db", source, "--notify", hook.url)
    write(logs / "goes on" / A, log(1, 3))
    watcher = daemon("--name=logs", "--rescan=200ms", "--label=team=vision", f"--sink=stats:{old.url}", logs)
    nan = [incident("nonfinite", 2, wall_time=time.time())]
    old.ingest(batch([1, 2], [-0.0, math.nan], run="pod"), batch([1], run="pod/1700000000.5", tag="best"))
    old.configure({"pod": {"lr": 0.1, "name": "a\0"}}, folders=["pod/1700000000.5"])
    send(old, verdict(run="pod", incidents=nan), watcher="pod")
    watcher.until(lambda: len(old.everything()) == 6)
    assert run("copy", source, url).status == 0

    old.ingest(batch([3], run="pod", start=2), batch([1], run="short pod"))
    last_word = verdict("failed", run="pod", incidents=nan)
    send(old, last_word, verdict("finished", run="short pod"), watcher="pod", is_watching=False)
    watcher.until(lambda: b"short pod" in b"".join(each.body for each in hook.requests))
    expected = answers(old)
    old.tbwatch.stop()
    told = len(hook.requests)
    new = serve("--db", url, "--notify", hook.url, port=int(old.url.rpartition(":")[2]))
    watcher.until_logged("store_changed")
    assert "1 of 4 runs and 2 of 8 points were new" in run("copy", source, url).stdout
    assert answers(new) == expected

    append(logs / "goes on" / A, scalars(4, 5))
    watcher.until(lambda: [point["step"] for point in new.series(run="goes on")] == [1, 2, 3, 4, 5])
    send(new, last_word, watcher="pod")
    send(new, verdict("failed", run="news"), watcher="pod")
    watcher.until(lambda: hook.requests[told:])
    assert [b"news" in each.body and b"pod" not in each.body for each in hook.requests[told:]] == [True]


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (("a.db",), 2, "Name two stores"),
        (("absent.db", "new.db"), 2, "absent.db does not exist"),
        (("a.db", "./a.db"), 2, "are both"),
        (("text", "new.db"), 2, "no SQLite database"),
        (("a.db", "text"), 2, "no SQLite database"),
        (("a.db", f"mysql://me:{PASSWORD}@127.0.0.1/db"), 2, "TO: give a SQLite file's path"),
        (("a.db", f"postgresql://me:{PASSWORD}@127.0.0.1:PORT/db"), 1, "Check that PostgreSQL is running"),
    ],
)
def test_a_wrong_command_says_why_and_makes_nothing(run, tmp_path, arguments, status, words):
    shutil.copy(SAMPLES[-2], tmp_path / "a.db")
    write(tmp_path / "text", b"No database. " * 20)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        ended = run("copy", *(each.replace("PORT", str(closed.getsockname()[1])) for each in arguments))
    assert (ended.status, words in ended.stderr, PASSWORD in ended.stderr) == (status, True, False), (
        ended.stderr
    )
    assert not {"new.db", "absent.db"} & {path.name for path in tmp_path.iterdir()}
