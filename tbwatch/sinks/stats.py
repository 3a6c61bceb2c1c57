"""The sink `stats:URL`: every point exactly once, to `tbwatch serve` or a service with its ingest route."""

import json
from collections.abc import Sequence

from tbwatch.errors import NewStore, StoreError
from tbwatch.model import Batch
from tbwatch.sinks.checks import refuse_unknown_options
from tbwatch.sinks.credentials import Credentials
from tbwatch.sinks.protocol import SinkContext, TooLarge
from tbwatch.sinks.web import Endpoint, Refused, checked_url
from tbwatch.stats import wire


class StatsSink:
    is_shared = True
    points_per_write = 50_000  # Even numbers that do not compress stay under the server's limits.

    def __init__(self, context: SinkContext) -> None:
        refuse_unknown_options(context, Credentials.KEYS)
        self._credentials = Credentials(context, "stats")
        url = checked_url(context.target, "stats:http://127.0.0.1:9607", self._credentials.secrets_go)
        self.target = url.removesuffix(wire.INGEST_PATH)
        self._server = Endpoint(self.target, own_words=lambda body: json.loads(body)["detail"])
        self._store_id: str | None = None

    def open(self) -> str | None:
        self._server.open(self._credentials.read())
        self._store_id = self._send([])
        return self._store_id

    def write(self, batches: Sequence[Batch]) -> dict[str, int] | None:
        try:
            store_id = self._send(batches)
        except Refused as refusal:
            if refusal.status == 413 and sum(map(len, batches)) > 1:
                raise TooLarge from None
            if batches and refusal.is_for_size_of(batches[0].tags[batches[0].tag_index[0]]):
                return {"too_large": 1}
            raise
        if store_id != self._store_id:
            raise NewStore("its database keeps changing. Give all servers behind this URL the same --db")
        return None

    def check_store(self) -> None:
        self.write([])

    def close(self) -> None:
        self._server.close()

    def _send(self, batches: Sequence[Batch]) -> str | None:
        """Returns the id of the store that has the points."""
        headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
        reply = self._server.post(wire.INGEST_PATH, wire.encode(batches), headers).json()
        if not isinstance(reply, dict) or reply.get("points") != sum(map(len, batches)):
            raise StoreError(
                "the reply does not confirm the points. Check that the URL is a stats API", "reply"
            )
        return None if reply.get("store_id") is None else str(reply["store_id"])
