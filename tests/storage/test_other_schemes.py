"""The ways of fsspec's own file systems that could lose a run."""

import errno
import os
import shutil
import threading
import time
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pyarrow.fs
import pytest
from fsspec.implementations.arrow import HadoopFileSystem
from fsspec.implementations.local import LocalFileSystem
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.ioloop import IOLoop
from pyftpdlib.servers import FTPServer

import tbwatch
from tests.support.buckets.fakes import FakeWebHdfs
from tests.support.events import A, append, log, record, scalar, scalars, write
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
    assert [each.category for each in warnings].count(RuntimeWarning) == 1


def test_a_link_to_a_file_in_the_tree_does_not_double_its_run(logs, tmp_path):
    write(logs / "real" / A, log(1, 2))
    write(logs / "short" / A, log(1, 0))
    write(tmp_path / "namesake" / A, log(1, 0) + scalars(1, 2, tag="gain"))
    for run, target in (("wandb", logs / "real"), ("outside", tmp_path / "namesake")):
        (logs / run).mkdir()
        os.symlink(target / A, logs / run / A)
    storage = opened(f"local://{logs}")
    assert sorted(file.run for file in storage.list().files) == ["outside", "real", "short"]
    append(logs / "real" / A, scalar(3))
    assert storage.poll([f"wandb/{A}"]).files == []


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


@pytest.fixture
def webhdfs(logs, monkeypatch):
    monkeypatch.setattr("tbwatch.storage.sender._PAUSES", ())
    with closing(FakeWebHdfs()) as server:
        server.logs = f"webhdfs://127.0.0.1:{server.port}{logs}"
        yield server


@pytest.fixture(params=["pyarrow", "webhdfs", "behind-dir"])
def hdfs(request, webhdfs, logs, monkeypatch):
    """The URL of `logs`, and the listed sizes of its open files. Under pyarrow, a disk stands for libhdfs."""
    if request.param == "webhdfs":
        return webhdfs.logs, webhdfs.listed

    def ls(fs, path, detail):
        listed = {str(path): size for path, size in webhdfs.listed.items()}
        return [
            each | {"size": listed.get(each["name"], each["size"]), "mtime": 1}
            for each in own(fs, path, detail)
        ]

    own = HadoopFileSystem.ls
    monkeypatch.setattr(HadoopFileSystem, "ls", ls)
    monkeypatch.setattr(pyarrow.fs, "HadoopFileSystem", lambda **_: pyarrow.fs.LocalFileSystem())
    urls = {
        "pyarrow": f"hdfs://127.0.0.1:1{logs}",
        "behind-dir": f"dir://logs::hdfs://127.0.0.1:1{logs.parent}",
    }
    return urls[request.param], webhdfs.listed


def steps(url):
    return [(batch.run, step) for batch in tbwatch.read(url) for step in batch.step]


def test_hdfs_gives_closed_files_and_all_that_open_ones_have_flushed(hdfs, logs):
    url, listed = hdfs
    write(logs / "closed" / A, log(1, 2))
    write(logs / "empty" / A, b"")
    write(logs / "long" / A, log(1, 1) + record(graph_def=bytes(9 << 20)) + scalar(2))
    write(logs / "new 1%" / A, log(1, 2))
    listed |= {logs / "long" / A: len(log(1, 1)), logs / "new 1%" / A: 0}
    assert steps(url) == [(run, step) for run in ("closed", "long", "new 1%") for step in (1, 2)]


def test_an_open_hdfs_file_changes_when_it_grows_and_only_then(hdfs, logs):
    url, listed = hdfs
    write(logs / A, log(1, 1))
    listed[logs / A] = len(log(1, 1))
    storage = opened(url)
    (first,), began = storage.list().files, time.time()
    append(logs / A, scalar(2))
    (grown,) = storage.poll([A]).files
    assert (grown.size, grown.version != first.version, grown.modified >= began) == (
        len(log(1, 2)),
        True,
        True,
    )
    assert storage.list().files == [grown]


def test_a_daemon_follows_an_open_hdfs_file_until_it_is_closed(webhdfs, logs, daemon, tmp_path):
    write(logs / A, log(1, 1) + record(graph_def=bytes(1 << 20)))
    webhdfs.listed[logs / A] = 10
    tbwatch = daemon("--name=hdfs", "--sink=jsonl:out", webhdfs.logs)
    for step in (2, 3):
        tbwatch.until(lambda: len(jsonl_rows(tmp_path / "out")) == step - 1)  # noqa: B023
        webhdfs.bytes_read = 0
        append(logs / A, scalar(step))
    webhdfs.listed.clear()
    assert (tbwatch.stop().status, tbwatch.problems()) == (0, [])
    assert [row["step"] for row in jsonl_rows(tmp_path / "out")] == [1, 2, 3]
    assert webhdfs.bytes_read < 1 << 20  # Its start is not read again.


def test_an_hdfs_file_that_no_data_node_serves_is_an_error_and_hides_no_other(webhdfs, logs):
    for directory in (logs, logs / "r"):
        write(directory / A, log(1, 1))
    webhdfs.unreadable.add(logs / A)
    listing = opened(webhdfs.logs).list()
    assert ([file.run for file in listing.files], list(listing.failures)) == (["r"], [A])
    assert "Cannot obtain block length" in str(listing.failures[A])


def test_a_gateway_that_hides_the_end_of_an_open_file_is_an_error(webhdfs, logs):
    write(logs / A, log(1, 1))
    webhdfs.hides_offset, webhdfs.listed[logs / A] = True, len(log(1, 1))
    storage = opened(webhdfs.logs)
    append(logs / A, scalars(2, 3))
    storage.list()
    assert "The file is still open" in str(storage.poll([A]).failures[""])


@pytest.mark.parametrize("fault", ["shorter than its listing", "panicked"])
def test_a_client_that_reads_nothing_or_panics_is_an_error(logs, monkeypatch, fault):
    def cat_file(*_, **__):
        if fault == "panicked":
            raise BaseException("panicked")
        return b""

    monkeypatch.setattr("tbwatch.storage.sender._PAUSES", ())
    monkeypatch.setattr(LocalFileSystem, "cat_file", cat_file)
    write(logs / A, log(1, 1))
    with pytest.raises(OSError, match=fault):
        steps(f"local://{logs}")


@pytest.mark.slow
def test_hdfs_without_java_says_what_it_needs(run):
    variables = {"JAVA_HOME": "/absent", "HADOOP_HOME": "/absent", "ARROW_LIBHDFS_DIR": "/absent"}
    tbwatch = run("--once", "hdfs://127.0.0.1:1/logs", variables=variables)
    assert tbwatch.status == 1
    assert "needs Java and Hadoop's libhdfs" in tbwatch.logs("source_failing")[0]["message"]
