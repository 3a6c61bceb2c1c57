"""SQLite files on a file system that other machines may share."""

import shutil

import pytest

from tests.support.events import A, append, log, scalars, write
from tests.support.outputs import sqlite_rows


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

    names = ("out.db", "state.db", "health.db", "prometheus.db")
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
