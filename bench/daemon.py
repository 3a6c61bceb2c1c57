"""Programs that keep running, and what Linux says of them meanwhile."""

import http.client
import json
import os
import re
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from bench.measure import require
from bench.versions import THIS, Version

_PATIENCE = 300


class Daemon:
    def __init__(self, command: Sequence[str], log: Path, variables: Mapping[str, str] | None = None) -> None:
        log.parent.mkdir(parents=True, exist_ok=True)
        self._log = log
        self._started = time.monotonic()
        with open(log, "w") as output:
            self._process = subprocess.Popen(
                command, stdout=output, stderr=output, env={**os.environ, **(variables or {})}
            )
        self.pid = self._process.pid

    def output(self) -> str:
        return self._log.read_text()

    def age(self) -> float:
        return time.monotonic() - self._started

    def cpu(self) -> float:
        """Seconds so far, of all threads. /proc rounds them to 10 ms, which is too coarse for an idle one."""
        return time.clock_gettime(~self.pid << 3 | 2)  # The clock that clock_getcpuclockid(3) names.

    def megabytes(self, field: str) -> float:
        """`VmRSS` is what is resident now, and `VmHWM` its peak."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) * 1024 / 1e6

    def io(self, field: str) -> int:
        """Bytes so far: `wchar` were given to write calls, and `write_bytes` were bound for the disk."""
        return int(re.findall(rf"^{field}: (\d+)", Path(f"/proc/{self.pid}/io").read_text(), re.MULTILINE)[0])

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def require_alive(self) -> None:
        if self._process.poll() is not None:
            raise SystemExit(f"{self._process.args!r} ended:\n{self.output()}")

    def wait_until(self, condition: Callable[[], bool], what: str, pause: float = 0.05) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not condition():
            self.require_alive()
            require(time.monotonic() < deadline, f"Waited {_PATIENCE} s in vain for {what}")
            time.sleep(pause)

    def close(self) -> None:
        self._process.terminate()
        try:
            self._process.wait(30)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


class Watcher(Daemon):
    """tbwatch at its default intervals."""

    def __init__(
        self,
        logdir: Path | str,
        scratch: Path,
        *sinks: str,
        port: int = 0,
        variables: Mapping[str, str] | None = None,
        version: Version = THIS,
    ) -> None:
        options = [
            "--log-format=json",
            "--name=bench",
            f"--state={scratch}/state",
            f"--listen=127.0.0.1:{port}",
        ]
        options += [f"--sink={sink}" for sink in sinks]
        command = [*version.command, *options, str(logdir)]
        super().__init__(command, scratch / "tbwatch.log", {**version.variables, **(variables or {})})
        self._address = f"127.0.0.1:{port}"

    def await_ready(self) -> None:
        def ready_lines() -> list[str]:
            return re.findall(r'^(\{.*"ready".*\})\n', self.output(), re.MULTILINE)

        self.wait_until(lambda: bool(ready_lines()), "tbwatch to be ready")
        self._address = json.loads(ready_lines()[0])["listen"]

    def get(self, path: str) -> str | None:
        """The body, if the status is 200."""
        with closing(http.client.HTTPConnection(self._address, timeout=30)) as connection:
            try:
                connection.request("GET", path)
            except ConnectionRefusedError:
                return None
            reply = connection.getresponse()
            return reply.read().decode() if reply.status == 200 else None

    def await_delivered(self, count: int, *sinks: str, pause: float = 0.25) -> None:
        self.wait_until(lambda: all(self.delivered(sink) >= count for sink in sinks), "every point", pause)

    def delivered(self, sink: str) -> int:
        return self.counter(f'tbwatch_points_delivered_total{{sink="{sink}"}}')

    def counter(self, series: str) -> int:
        found = re.search(rf"^{re.escape(series)} (\S+)", self.get("/metrics") or "", re.MULTILINE)
        return int(float(found[1])) if found else 0
