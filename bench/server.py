"""`tbwatch serve`, on loopback."""

import http.client
import json
import os
import subprocess
import time
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from bench.measure import reap, require
from bench.versions import THIS, Version


class Server:
    def __init__(self, database: Path | str, version: Version = THIS) -> None:
        options = [f"--db={database}", "--listen=127.0.0.1:0", "--log-format=json"]
        self._started = time.perf_counter()
        self._process = subprocess.Popen(
            [*version.command, "serve", *options],
            stderr=subprocess.PIPE,
            text=True,
            env={**os.environ, **version.variables},
        )
        self._address = self._await_address()
        self.sink = f"stats:http://{self._address}"

    def _await_address(self) -> str:
        assert self._process.stderr
        said = ""
        for line in self._process.stderr:
            if line.startswith("{") and (address := json.loads(line).get("listen")):
                return str(address)
            said += line
        raise SystemExit(f"tbwatch serve ended:\n{said}")

    def ask(self, query: str, **parameters: object) -> tuple[float, Any]:
        """Milliseconds to the reply's last byte, on a new connection, and the reply."""
        started = time.perf_counter()
        with closing(http.client.HTTPConnection(self._address)) as connection:
            connection.request("GET", f"/api/v1/{query}?{urlencode(parameters)}")
            reply = connection.getresponse()
            body = reply.read()
        milliseconds = 1000 * (time.perf_counter() - started)
        require(reply.status == 200, f"{query} answered {reply.status}: {body[:500]!r}")
        return milliseconds, json.loads(body)

    def close(self) -> None:
        self._process.terminate()
        self.cost = reap(self._process, self._started)
