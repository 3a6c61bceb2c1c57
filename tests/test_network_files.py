"""SQLite files on a file system that other machines may share. A FUSE mount stands in for one."""

import os
import shutil
import subprocess

import pytest

from tbwatch.common import mounts
from tests.conftest import need
from tests.support.events import A, append, log, scalars, write
from tests.support.outputs import sqlite_rows


@pytest.fixture
def shared(tmp_path):
    bindfs, mounted = need(shutil.which("bindfs"), "bindfs"), tmp_path / "home dir"
    for directory in (mounted, tmp_path / "behind"):
        directory.mkdir()
    if subprocess.run([bindfs, "--no-allow-other", tmp_path / "behind", mounted]).returncode:
        pytest.skip("needs the right to mount with FUSE")
    yield mounted
    subprocess.run(["fusermount", "-uz", mounted], check=True)


def journals(directory):
    """By the two bytes of the header that SQLite's documentation gives for it."""
    kinds = {b"\1\1": "rollback", b"\2\2": "WAL"}
    return {path.name: kinds[path.read_bytes()[18:20]] for path in directory.rglob("*.db")}


@pytest.mark.parametrize("is_copied_in", [False, True])
def test_no_file_there_uses_wal_and_every_command_works(
    run, daemon, serve, logs, shared, tmp_path, is_copied_in
):
    def arguments(home):
        return (
            f"--state={home}/state",
            f"--sink=sqlite:{home}/out.db",
            "--sink=prometheus",
            "--name=logs",
            logs,
        )

    names = ("out.db", "state.db", "prometheus.db")
    write(logs / "run" / A, log(1, 3))
    if is_copied_in:
        run("--once", *arguments(tmp_path / "local"))
        assert journals(tmp_path / "local") == dict.fromkeys(names, "WAL")
        shutil.copytree(tmp_path / "local", shared, dirs_exist_ok=True)
    (tmp_path / "link").symlink_to(shared)
    watcher = daemon(*arguments(tmp_path / "link"))
    api = serve("--db", shared / "out.db")
    append(logs / "run" / A, scalars(4, 6))
    watcher.until(lambda: api.listed("latest") and len(api.series()) == 6)
    assert "is running" in run("status", f"--state={shared}/state").stdout
    assert "with 6 points" in run("prune", "--db", shared / "out.db", "--run=*", "--dry-run").stdout
    assert not [path for path in shared.rglob("*") if path.name.endswith(("-wal", "-shm"))]
    assert (watcher.stop().status, watcher.problems(), journals(shared)) == (
        0,
        [],
        dict.fromkeys(names, "rollback"),
    )
    assert len(sqlite_rows(shared / "out.db")) == 6


def test_the_nearest_mount_decides_and_an_unknown_kind_is_not_local(monkeypatch):
    table = {"/": "ext4", "/h": "nfs4", "/h/scratch": "xfs", "/lus": "lustre", "/new": "somefs"}
    monkeypatch.setattr(mounts, "_kinds_by_mount_point", lambda: table)
    monkeypatch.setattr(os.path, "realpath", str)
    paths = ["/a.db", "/h/a.db", "/h2/a.db", "/h/scratch/x/a.db", "/lus/a.db", "/new/a.db"]
    assert [path for path in paths if mounts.is_on_local_disk(path)] == [
        "/a.db",
        "/h2/a.db",
        "/h/scratch/x/a.db",
    ]
