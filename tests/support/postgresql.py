"""A real PostgreSQL on loopback, with a password."""

import glob
import os
import re
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
from psycopg.rows import dict_row

from tests.support.process import free_port, wait_until

PASSWORD = "hunter2"
_USER = {"user": "nobody"} if os.geteuid() == 0 else {}  # It refuses to run as root.


def find_programs():
    initdb = max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None) or shutil.which("initdb")
    return initdb and Path(initdb).resolve().parent


def query(url, sql, *parameters):
    with psycopg.connect(url, autocommit=True, row_factory=dict_row) as db:
        cursor = db.execute(sql, parameters or None)
        return cursor.fetchall() if cursor.description else None


def dump(url, *options):
    """As SQL that `query` can run."""
    command = [find_programs() / "pg_dump", "--no-owner", "--rows-per-insert=1000", *options, url]
    script = subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout
    script = re.sub(r"(?<=, )-0(?=[,)])", "'-0'", script)  # As an integer, it would lose its sign.
    return "".join(f"{line}\n" for line in script.split("\n") if line and not line.startswith(("--", "\\")))


class Postgresql:
    def __init__(self, programs, standby_of=None):
        """A standby gets nothing after its base backup, so it lags from then on."""
        self._programs = programs
        self._directory = Path(
            tempfile.mkdtemp(prefix="tbwatch-pg-")
        )  # pytest's own is closed to other users.
        (self._directory / "password").write_text(PASSWORD)
        if _USER:
            shutil.chown(self._directory, **_USER)
        if standby_of:
            options = ["--checkpoint=fast", f"--dbname={standby_of.url('postgres')}"]
            assert self._launch("pg_basebackup", "--no-sync", *options).wait() == 0
            (self._directory / "data" / "standby.signal").touch()
        else:
            options = ["--username=test", "--pwfile=password", "--auth=scram-sha-256", "--locale=C"]
            assert self._launch("initdb", "--no-sync", "-E", "UTF8", *options).wait() == 0
        self.port = free_port()
        self.start()

    @property
    def pid(self):
        return self._process.pid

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

    def take_over_from(self, primary):
        """The primary dies, and its address leads to this standby."""
        primary.crash()
        self.crash()
        self.port = primary.port
        self.start()

    def promote(self):
        query(self.url("postgres"), "SELECT pg_promote()")

    def close(self):
        self.crash()
        shutil.rmtree(self._directory)

    def _launch(self, program, *arguments):
        command = [self._programs / program, "-D", "data", *arguments]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return subprocess.Popen(command, cwd=self._directory, **quiet, **_USER)
