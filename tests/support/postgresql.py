"""A real PostgreSQL on loopback, with a password."""

import glob
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
from psycopg.rows import dict_row

from tests.support.process import wait_until

PASSWORD = "hunter2"
_USER = {"user": "nobody"} if os.geteuid() == 0 else {}  # It refuses to run as root.


def find_programs():
    initdb = max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None) or shutil.which("initdb")
    return initdb and Path(initdb).resolve().parent


def query(url, sql, *parameters):
    with psycopg.connect(url, autocommit=True, row_factory=dict_row) as db:
        cursor = db.execute(sql, parameters or None)
        return cursor.fetchall() if cursor.description else None


class Postgresql:
    def __init__(self, programs):
        self._programs = programs
        self._directory = Path(
            tempfile.mkdtemp(prefix="tbwatch-pg-")
        )  # pytest's own is closed to other users.
        (self._directory / "password").write_text(PASSWORD)
        if _USER:
            shutil.chown(self._directory, **_USER)
        options = ["--username=test", "--pwfile=password", "--auth=scram-sha-256", "-E", "UTF8", "--locale=C"]
        assert self._launch("initdb", "--no-sync", *options).wait() == 0
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.start()

    def url(self, database, password=PASSWORD):
        return f"postgresql://test:{password}@127.0.0.1:{self.port}/{database}"

    def make_database(self, options=""):
        name = f"test_{uuid.uuid4().hex}"
        query(self.url("postgres"), f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def start(self):
        self._process = self._launch("postgres", "-h", "127.0.0.1", "-p", str(self.port), "-k", "")

        def is_ready():
            assert self._process.poll() is None, "PostgreSQL has ended"
            try:
                return query(self.url("postgres"), "SELECT 1")
            except psycopg.OperationalError:
                return False

        wait_until(is_ready)

    def crash(self):
        """With no checkpoint: the next start recovers from the log."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def close(self):
        self.crash()
        shutil.rmtree(self._directory)

    def _launch(self, program, *arguments):
        command = [self._programs / program, "-D", "data", *arguments]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return subprocess.Popen(command, cwd=self._directory, **quiet, **_USER)
