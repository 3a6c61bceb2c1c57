"""One server with teams' tokens on a PostgreSQL of its own, either of which can be killed."""

import os
import secrets
import signal
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from bench.cluster.trainer import TAGS, TEAMS, Trainer
from bench.daemon import Daemon
from bench.database.stores import children_of, family_cpu
from bench.versions import Version
from tests.support.postgresql import Postgresql, query

EVERYONE = "dashboards"

_DOWN_FOR = 2.0
_TOTALS = """
SELECT source, tag, count(*) AS points, count(DISTINCT step) AS steps, max(step), sum(value * step)
FROM scalars GROUP BY source, tag
"""


class Site:
    def __init__(self, scratch: Path, programs: Path, version: Version) -> None:
        self.tokens = {name: secrets.token_hex(32) for name in [*TEAMS, EVERYONE]}
        self._scratch, self._version = scratch, version
        (scratch / "tokens.toml").write_text("".join(map(self._table, self.tokens)))
        self._postgresql = Postgresql(programs)
        self._url = self._postgresql.make_database()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self._serve()

    def database_cpu(self) -> float:
        return family_cpu(self._postgresql.pid)

    def settle(self) -> None:
        """So that the work that the runs' histories leave behind is not taken for the live points'."""
        query(self._url, "VACUUM ANALYZE")
        query(self._url, "CHECKPOINT")

    def kill_server(self) -> None:
        os.kill(self.server.pid, signal.SIGKILL)
        self.server.close()
        time.sleep(_DOWN_FOR)
        self._serve()

    def kill_database(self) -> None:
        """All of its processes, so that none gets to say goodbye."""
        os.kill(parent := self._postgresql.pid, signal.SIGSTOP)
        for pid in [*children_of(parent), parent]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self._postgresql.crash()
        time.sleep(_DOWN_FOR)
        self._postgresql.start()

    def wrong_series(self, trainers: Sequence[Trainer]) -> int:
        """How many are missing, unknown, or differ from what their trainers wrote."""
        found = {
            (row.pop("source"), row.pop("tag")): tuple(row.values()) for row in query(self._url, _TOTALS)
        }
        written = {}
        for trainer in trainers:
            last = int(trainer.last_step)
            for tag, values in zip(
                TAGS, zip(*map(trainer.values, range(1, last + 1)), strict=True), strict=True
            ):
                total = sum(step * value for step, value in enumerate(values, 1))
                written[trainer.source, tag] = last, last, last, total
        return sum(found.get(series) != written.get(series) for series in found | written)

    def close(self) -> None:
        self.server.close()
        self._postgresql.close()

    def _table(self, name: str) -> str:
        can, sources = ('"read"', "*") if name == EVERYONE else ('["read", "write"]', f"{name}/*")
        token = self.tokens[name]
        return f'[[token]]\nname = "{name}"\ntoken = "{token}"\ncan = {can}\nsources = ["{sources}"]\n'

    def _serve(self) -> None:
        options = [
            f"--db={self._url}",
            f"--listen=127.0.0.1:{self.port}",
            f"--tokens={self._scratch}/tokens.toml",
        ]
        command = [*self._version.command, "serve", "--log-format=json", *options]
        self.server = Daemon(command, self._scratch / "server.log", self._version.variables)
        self.server.wait_until(lambda: '"ready"' in self.server.output(), "the server")
