"""A real MLflow server with an empty database. All workers of a test run share one import of MLflow."""

import fcntl
import json
import math
import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import urllib3

from tests.support.process import TIMEOUT
from tests.support.tiers import need

_VARIABLES = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "DO_NOT_TRACK": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "OPENBLAS_NUM_THREADS": "1",
}
_started = []  # A Popen that is dropped while it runs gives a warning.


class Mlflow:
    def __init__(self, directory):
        self._directory = Path(directory)
        self._directory.mkdir(exist_ok=True)
        self._http = urllib3.PoolManager(retries=False, timeout=TIMEOUT)
        self.experiment = "tbwatch"  # The one that is read.
        self.port = 0
        self.start()
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        self._lifeline = _connect_to_forks()
        self._lifeline.settimeout(5 * TIMEOUT)  # The first start compiles MLflow.
        self._lifeline.sendall(json.dumps([self.port, str(self._directory)]).encode() + b"\n")
        try:
            self.port = int(self._lifeline.recv(16))
        except (ValueError, OSError):
            raise AssertionError(f"MLflow did not start:\n{(_home() / 'log').read_text()}") from None

    def stop(self):
        """With no warning to the server."""
        self._http.clear()
        if self._lifeline:
            with self._lifeline:
                self._lifeline.shutdown(socket.SHUT_WR)
                self._lifeline.recv(1)
            self._lifeline = None

    close = stop

    def wipe(self):
        self.stop()
        shutil.rmtree(self._directory)
        self._directory.mkdir()
        self.start()

    def get(self, route, **fields):
        return self._call("GET", route, fields=fields)

    def post(self, route, **fields):
        return self._call("POST", route, json=fields)

    def experiment_id(self):
        found = self.get("experiments/get-by-name", experiment_name=self.experiment)
        return found["experiment"]["experiment_id"]

    def runs(self):
        """Each active run's info, with its `tags`, `params` and latest `metrics` by key."""
        found = self.post("runs/search", experiment_ids=[self.experiment_id()], max_results=50_000)
        return [
            run["info"]
            | {
                kind: {entry["key"]: entry["value"] for entry in run["data"].get(kind, [])}
                for kind in ("tags", "params", "metrics")
            }
            for run in found.get("runs", [])
        ]

    def history(self, run):
        """(metric, step, milliseconds, value) of one of `runs`."""
        return [
            (key, int(each["step"]), int(each["timestamp"]), float(each["value"]))
            for key in run["metrics"]
            for each in self.get("metrics/get-history", run_id=run["run_id"], metric_key=key)["metrics"]
        ]

    def history_from_database(self, run):
        """The same with no request for each name."""
        sql = "SELECT key, step, timestamp, value, is_nan FROM metrics WHERE run_uuid = ?"
        with closing(sqlite3.connect(self._directory / "mlflow.db", timeout=TIMEOUT)) as database:
            rows = database.execute(sql, [run["run_id"]])
            return [(*place, math.nan if is_nan else value) for *place, value, is_nan in rows]

    def points(self):
        """Sorted (run, metric, step, milliseconds, value), with the run as tbwatch names it."""
        return sorted(
            (run["tags"]["tbwatch.run"], *each) for run in self.runs() for each in self.history(run)
        )

    def _call(self, method, route, **keywords):
        reply = self._http.request(method, f"{self.url}/api/2.0/mlflow/{route}", **keywords)
        assert reply.status == 200, reply.data
        return reply.json()


def _test_run():
    return os.getppid() if "PYTEST_XDIST_WORKER" in os.environ else os.getpid()


def _home():
    return Path(tempfile.gettempdir(), f"tbwatch-mlflow-{_test_run()}")


def _connect_to_forks():
    program = need(shutil.which("mlflow"), "MLflow: run `make services`")
    _home().mkdir(exist_ok=True)
    address, connection = str(_home() / "socket"), socket.socket(socket.AF_UNIX)
    with open(_home() / "log", "a") as log:
        fcntl.flock(log, fcntl.LOCK_EX)
        if connection.connect_ex(address):
            _start_forks(Path(program).resolve().with_name("python"), address, log)
            connection.connect(address)
        fcntl.flock(log, fcntl.LOCK_UN)  # Closing would not do, since the child has the file too.
    return connection


def _start_forks(python, address, log):
    """The process outlives this worker, and ends by itself after the test run."""
    Path(address).unlink(missing_ok=True)
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("MLFLOW_")}
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        script = Path(__file__).with_name("mlflow_forks.py")
        # Isolated, so that `import mlflow` does not find this file, and so that its bytecode is kept.
        command = [python, "-I", script, _home(), str(listener.fileno()), str(_test_run())]
        _started.append(
            subprocess.Popen(
                command,
                env=inherited | _VARIABLES,
                cwd=_home(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[listener.fileno()],
            )
        )
