"""`tbwatch serve`, on loopback."""

import http.client
import json
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from bench.measure import reap


class Server:
    def __init__(self, database: Path | str) -> None:
        options = [f"--db={database}", "--listen=127.0.0.1:0", "--log-format=json"]
        self._started = time.perf_counter()
        self._process = subprocess.Popen(
            [sys.executable, "-m", "tbwatch", "serve", *options], stderr=subprocess.PIPE, text=True
        )
        assert self._process.stderr
        self._address = json.loads(self._process.stderr.readline())["listen"]
        self.sink = f"stats:http://{self._address}"

    def ask(self, query: str, **parameters: object) -> tuple[float, Any]:
        """Milliseconds to the reply's last byte, on a new connection, and the reply."""
        started = time.perf_counter()
        with closing(http.client.HTTPConnection(self._address)) as connection:
            connection.request("GET", f"/api/v1/{query}?{urlencode(parameters)}")
            body = connection.getresponse().read()
        return 1000 * (time.perf_counter() - started), json.loads(body)

    def close(self) -> None:
        self._process.terminate()
        self.cost = reap(self._process, self._started)
