"""Which files a listing of local disk finds, and under which names."""

import os
import threading
import time
from contextlib import closing

from tbwatch.storage import notify
from tests.support.events import A, make_old, write
from tests.support.process import wait_until
from tests.support.storages import opened


def runs(root, **keywords):
    listing = opened(root, **keywords).list()
    assert listing.failures == {}
    return sorted(file.run for file in listing.files)


def test_copies_under_way_and_other_files_are_left_out(logs):
    endings = [
        ".profile-empty",
        ".sagemaker-uploaded",
        ".partial",
        ".gstmp",
        ".tmp",
        "~",
        ".new",
        ".bak",
        ".orig",
    ]
    directories = [".tmpcompose", ".~tmp~", ".rsync-partial", ".git/objects", "r/lost+found"]
    kept = [".hidden/tfevents", "my.tfevents.log"]
    for path in [
        *(A + end for end in endings),
        *(f"{top}/{A}" for top in directories),
        f".{A}",
        "model.pt",
        *kept,
    ]:
        write(logs / path, b"x")
    assert sorted(file.path for file in opened(logs).list().files) == kept
    assert opened(logs).list(".git/objects").files == []


def test_a_directory_that_is_reached_twice_is_listed_once(logs, tmp_path):
    write(logs / "real" / A, b"x")
    write(tmp_path / "outside" / "sub" / A, b"x")
    links = {
        "alias": "real",
        "real/loop": "..",
        "self": "self",
        "broken": "absent",
        "z": "../outside",
        "m": "../outside",
    }
    for name, target in links.items():
        os.symlink(target, logs / name)
    os.symlink(logs, tmp_path / "outside" / "back")
    os.symlink(logs, tmp_path / "root-link")
    assert runs(logs) == runs(tmp_path / "root-link") == ["m/sub", "real"]
    assert runs(logs, follow=False) == runs(tmp_path / "root-link", follow=False) == ["real"]


def test_an_excluded_tree_is_not_listed(logs, monkeypatch):
    for run in ("keep/a", "keep/old/a", "other/a"):
        write(logs / run / A, b"x")
    listed, scandir = [], os.scandir
    monkeypatch.setattr(
        os, "scandir", lambda path: listed.append(os.path.relpath(path, logs)) or scandir(path)
    )
    assert runs(logs, include=("keep/*",), exclude=("*/old*",)) == ["keep/a"]
    assert listed == [".", "keep", "keep/a"]


def test_a_rewrite_that_keeps_inode_size_and_mtime_gets_a_new_version(logs):
    versions = []
    for content in (b"one", b"two"):
        write(logs / A, content)
        make_old(logs / A)
        versions.append(
            wait_until(lambda: "?" not in (version := opened(logs).poll([A]).files[0].version) and version)
        )
    assert versions[0] != versions[1]


def test_a_version_taken_in_the_clock_tick_of_a_write_does_not_last(logs, monkeypatch):
    write(logs / A, b"one")
    written = os.stat(logs / A).st_ctime
    monkeypatch.setattr(time, "time", lambda: written)
    early = opened(logs).poll([A]).files[0]
    monkeypatch.setattr(time, "time", lambda: written + 10)
    assert opened(logs).poll([A]).files[0].version != early.version


def test_a_watch_that_is_slow_to_start_holds_up_nothing_and_asks_for_a_listing_after(tmp_path, monkeypatch):
    may_start, start, hints = threading.Event(), notify.Observer.start, []
    monkeypatch.setattr(notify.Observer, "start", lambda observer: may_start.wait(60) and start(observer))
    with closing(notify.DirectoryWatch(str(tmp_path), hints.append)) as watch:
        assert (watch.renew(), hints) == (True, [])
        may_start.set()
        wait_until(lambda: hints == [""])
        (tmp_path / "run").mkdir()
        wait_until(lambda: "run" in hints)
