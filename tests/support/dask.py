"""A real Dask cluster on loopback, as separate processes that a test can kill."""

import json
import os
import signal
from contextlib import suppress

from tests.support.process import wait_until


class Cluster:
    def __init__(self, directory, forks):
        self._directory, self._forks, self.workers = directory, forks, []
        file = directory / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port=0", f"--scheduler-file={file}")

        def address():
            with suppress(OSError, ValueError):
                return json.loads(file.read_text())["address"]

        self.address = wait_until(address)

    def add_worker(self, *options, variables=None):
        options = [
            self.address,
            "--nthreads=1",
            "--no-nanny",
            f"--local-directory={self._directory}",
            *options,
        ]
        self.workers.append(self._start("worker", *options, variables=variables))
        return self.workers[-1]

    def kill(self, process):
        """With all that it started, as when its machine is lost."""
        with process, suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)

    def close(self):
        for process in (*self.workers, self.scheduler):
            self.kill(process)

    def _start(self, role, *options, variables=None):
        local = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        module, env = f"distributed.cli.dask_{role}", os.environ | (variables or {})
        with open(self._directory / f"{role}.log", "ab") as log:
            return self._forks.start(module, [*local, *options], self._directory, env, log, own_group=True)
