"""The ways of fsspec's own file systems that could lose a run."""

import errno
import os
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pytest
from fsspec.implementations.local import LocalFileSystem
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.ioloop import IOLoop
from pyftpdlib.servers import FTPServer

import tbwatch
from tests.support.events import A, append, log, record, scalar, write
from tests.support.outputs import jsonl_rows
from tests.support.storages import opened


@pytest.fixture
def ftp(tmp_path):
    """The URL of the test's directory on a real server, and that server's permissions."""
    permissions = DummyAuthorizer()
    permissions.add_user("me", "hunter22", str(tmp_path), perm="elr")

    class Handler(FTPHandler):
        authorizer = permissions

        def ftp_MLSD(self, path):
            is_failing = os.path.exists(f"{path}/failing")
            return self.respond("451 Local error.") if is_failing else super().ftp_MLSD(path)

    server, ended = FTPServer(("127.0.0.1", 0), Handler, IOLoop()), threading.Event()

    def serve():
        while not ended.is_set():
            server.ioloop.loop(0.01, blocking=False)

    thread = threading.Thread(target=serve)
    thread.start()
    yield f"ftp://me:hunter22@127.0.0.1:{server.address[1]}", permissions
    ended.set()
    thread.join()
    server.close_all()


def test_a_daemon_follows_ftp_and_keeps_the_password_to_itself(ftp, logs, daemon, tmp_path):
    for run in "abc":
        write(logs / run / A, log(1, 1))
    tbwatch = daemon("--sink=jsonl:out", f"{ftp[0]}/logs")
    tbwatch.until(lambda: len(jsonl_rows(tmp_path / "out")) == 3)
    append(logs / "a" / A, scalar(2))
    tbwatch.until(lambda: len(jsonl_rows(tmp_path / "out")) == 4)
    assert (tbwatch.stop().status, tbwatch.problems()) == (0, [])
    assert "hunter22" not in tbwatch.stderr + (tmp_path / "out").read_text()


def test_an_ftp_listing_that_fails_is_no_empty_one(ftp, logs, monkeypatch):
    monkeypatch.setattr("tbwatch.storage.sender._PAUSES", ())
    (logs / "empty").mkdir()
    write(logs / "a" / A, log(1, 1))
    assert sum(map(len, tbwatch.read(f"{ftp[0]}/logs"))) == 1
    (logs / "a" / "failing").touch()
    with pytest.raises(OSError, match="failed to list"):
        list(tbwatch.read(f"{ftp[0]}/logs"))


def test_a_denied_ftp_directory_is_no_empty_one(ftp, logs):
    url, permissions = ftp
    for run in "abc":
        write(logs / run / A, log(1, 1))
    (logs / "empty").mkdir()
    permissions.override_perm("me", str(logs / "b"), "", recursive=True)
    listing = opened(f"{url}/logs").list()
    assert (sorted(file.run for file in listing.files), list(listing.failures)) == (["a", "c"], ["b"])
    with pytest.raises(FileNotFoundError):
        opened(f"{url}/absent").list()


def test_a_plain_web_server_serves_a_tree_or_one_file_though_it_ignores_range(logs):
    write(logs / "r" / A, log(1, 1) + record(graph_def=bytes(5 << 20)) + scalar(2))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=logs)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for path, run in (("", "r"), (f"/r/{A}", ".")):
            with pytest.warns(RuntimeWarning, match="range_ignored"):
                batches = list(tbwatch.read(f"http://127.0.0.1:{server.server_port}{path}"))
            assert [(batch.run, step) for batch in batches for step in batch.step] == [(run, 1), (run, 2)]
        server.shutdown()


def test_one_bad_directory_hides_no_other(logs):
    class Picky(LocalFileSystem):
        protocol = "picky"

        def __init__(self):  # As sftp's, it refuses arguments that it does not know.
            super().__init__()

        @classmethod
        def _strip_protocol(cls, path):
            return path.removeprefix("picky://")

        def ls(self, path, **keywords):
            if path.endswith("/c"):
                raise OSError(errno.EIO, "Input/output error")
            return super().ls(path, **keywords)

    fsspec.register_implementation("picky", Picky)
    for run in "abcde":
        write(logs / run / A, log(1, 1))
    listing = opened(f"picky://{logs}").list()
    assert (sorted(file.run for file in listing.files), list(listing.failures)) == (list("abde"), ["c"])


def test_a_linked_file_is_read_and_a_linked_directory_is_named(logs, tmp_path):
    write(tmp_path / "outside" / A, log(1, 2))
    os.symlink(tmp_path / "outside", logs / "run")
    os.symlink(tmp_path / "outside" / A, logs / A)
    os.symlink("absent", logs / "broken")
    with pytest.warns(RuntimeWarning, match="link_skipped: local://.*/logs/run") as warnings:
        assert [len(batch) for batch in tbwatch.read(f"local://{logs}")] == [2]
    assert len(warnings) == 1


def test_an_archive_is_read_through_a_chained_url_and_again_once_it_is_replaced(logs, daemon, tmp_path):
    def pack(last):
        write(logs / "r" / A, log(1, last))
        os.rename(shutil.make_archive(tmp_path / "new", "zip", tmp_path, "logs"), tmp_path / "logs.zip")

    pack(1)
    tbwatch = daemon("--sink=jsonl:out", f"zip://logs::{tmp_path}/logs.zip")
    tbwatch.until(lambda: jsonl_rows(tmp_path / "out"))
    pack(3)
    assert tbwatch.stop().status == 0
    assert [(row["run"], row["step"]) for row in jsonl_rows(tmp_path / "out")] == [
        ("r", 1),
        ("r", 2),
        ("r", 3),
    ]
