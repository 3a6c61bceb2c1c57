"""The sink `stats:URL`: every point exactly once, to `tbwatch serve` or a service with its ingest route."""

from collections.abc import Sequence
from typing import Any

from tbwatch.errors import NewStore, RemoteError, StoreWentBack
from tbwatch.model import Batch, Receipt
from tbwatch.sinks.http.client import HttpClient, checked_url
from tbwatch.sinks.http.login import LoginSettings
from tbwatch.sinks.http.replies import Refused, detail
from tbwatch.sinks.notices import Notices
from tbwatch.sinks.protocol import SinkContext, TooLarge
from tbwatch.sinks.stats import wire


class StatsSink:
    is_shared = True
    counts_writes = False  # A service of a user's own need not.
    receipt: Receipt | None = None
    points_per_write = 50_000  # Even numbers that do not compress stay under the server's limits.

    def __init__(self, context: SinkContext) -> None:
        self._login = LoginSettings(context, "stats")
        url = checked_url(context.target, "stats:http://127.0.0.1:9607", self._login.secrets_go)
        self.target = url.removesuffix(wire.INGEST_PATH)
        self._server = HttpClient(self.target, detail)
        self._store_id: str | None = None
        self._notices = Notices()

    def open(self) -> str | None:
        self._server.open(self._login.read())
        _require_confirmed(reply := self._post([], None), 0)
        self._store_id, self.counts_writes = _store_id_in(reply), "writes" in reply
        return self._store_id

    def write(self, batches: Sequence[Batch]) -> dict[str, int] | None:
        try:
            reply = self._post(batches, self.receipt)
        except Refused as refusal:
            if refusal.status == 413 and sum(map(len, batches)) > 1:
                raise TooLarge from None
            if batches and refusal.is_for_size_of(batches[0].tags[batches[0].tag_index[0]]):
                return {"too_large": 1}
            raise
        writes = reply.get("writes")
        if "points" in reply and _store_id_in(reply) != self._store_id:
            raise NewStore("its database keeps changing. Give all servers behind this URL the same --db")
        if self.receipt and isinstance(writes, int) and writes < self.receipt.writes:
            raise StoreWentBack(writes)
        _require_confirmed(reply, sum(map(len, batches)))
        if self.receipt and isinstance(writes, int):
            self.receipt.writes = writes
        self._notices.note_pruned(reply.get("pruned", 0), self.target)
        return None

    def check_store(self) -> None:
        self.write([])

    def close(self) -> None:
        self._server.close()

    def _post(self, batches: Sequence[Batch], receipt: Receipt | None) -> dict[str, Any]:
        headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
        reply = self._server.post(wire.INGEST_PATH, wire.encode(batches, receipt), headers).json()
        return reply if isinstance(reply, dict) else {}


def _require_confirmed(reply: dict[str, Any], points: int) -> None:
    if reply.get("points") != points:
        raise RemoteError("the reply does not confirm the points. Check that the URL is a stats API", "reply")


def _store_id_in(reply: dict[str, Any]) -> str | None:
    return None if reply.get("store_id") is None else str(reply["store_id"])
