"""The sink `stats:URL`: every point exactly once, to `tbwatch serve` or a service with its ingest route."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from tbwatch.errors import NewStore, RemoteError, StoreWentBack
from tbwatch.model import Batch, Hparams, Receipt, Rename
from tbwatch.sinks.http.client import HttpClient, checked_url
from tbwatch.sinks.http.login import LoginSettings
from tbwatch.sinks.http.replies import Refused, detail
from tbwatch.sinks.http.writes import refused_alone
from tbwatch.sinks.notices import Notices
from tbwatch.sinks.protocol import SinkContext, TooLarge
from tbwatch.sinks.stats import wire
from tbwatch.sinks.stats.wire import Contents
from tbwatch.verdict import Report, Verdict

T = TypeVar("T")

_FOR_ITS_CONTENT = (400, 413, 422)
_LONGEST_GATHERING = 2.0
_RENAMES_AT_ONCE = 10  # The store reads all of each run, while other writers wait.


class StatsSink:
    is_shared = True
    counts_writes = False  # A service of a user's own need not.
    takes_hparams = False  # And renames. An earlier server ignores both, and only its replies tell.
    receipt: Receipt | None = None
    gather_for = 0.0  # Seconds, at the wish of a busy server.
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
        _require_confirmed(reply := self._post(Contents()), 0)
        self._store_id, self.counts_writes = _store_id_in(reply), "writes" in reply
        return self._store_id

    def write(self, batches: Sequence[Batch]) -> dict[str, int] | None:
        try:
            reply = self._post(Contents(batches, self.receipt))
        except Refused as refusal:
            if refusal.status == 413 and sum(map(len, batches)) > 1:
                raise TooLarge from None
            if batches and refusal.is_for_size_of(batches[0].tags[batches[0].tag_index[0]]):
                return {"too_large": 1}
            raise
        self._confirm(reply, sum(map(len, batches)))
        wish = reply.get("gather_for")
        self.gather_for = min(wish, _LONGEST_GATHERING) if isinstance(wish, int | float) and wish > 0 else 0.0
        self._notices.note_pruned(reply.get("pruned", 0), self.target)
        return None

    def write_report(self, report: Report) -> None:
        def contents(verdicts: Sequence[Verdict]) -> Contents:
            return Contents(report=report._replace(verdicts=verdicts))

        if report.verdicts and not self._offer(contents(report.verdicts)):
            return
        if refusal := self._offer(contents(())):
            message = f"{self.target} refuses reports, so it gets points and no states: {refusal}"
            self._notices.give("warning", "report_refused", message)
            return
        for verdict, refusal in self._refused(report.verdicts, contents):
            message = f"{self.target} refuses the state of the run {verdict.run[:200]}: {refusal}"
            self._notices.give("warning", "report_refused", message, kind="verdict")

    def write_hparams(self, runs: Sequence[Hparams]) -> None:
        for own, refusal in self._refused(runs, lambda some: Contents(hparams=some)):
            message = f"{self.target} refuses the hyperparameters of the run {own.run[:200]}: {refusal}"
            self._notices.give("warning", "hparams_refused", message)

    def write_renames(self, renames: Sequence[Rename]) -> None:
        for start in range(0, len(renames) if self.takes_hparams else 0, _RENAMES_AT_ONCE):
            part = renames[start : start + _RENAMES_AT_ONCE]
            for rename, refusal in self._refused(part, lambda some: Contents(renames=some)):
                message = f"{self.target} keeps the run {rename.old[:200]}, which was renamed: {refusal}"
                self._notices.give("warning", "rename_refused", message)

    def check_store(self) -> None:
        self.write([])

    def close(self) -> None:
        self._server.close()

    def _refused(
        self, items: Sequence[T], contents: Callable[[Sequence[T]], Contents]
    ) -> Iterator[tuple[T, Refused]]:
        """The others are stored."""
        return refused_alone([list(items)] if items else [], lambda some: self._offer(contents(some)) or [])

    def _offer(self, contents: Contents) -> Refused | None:
        """What a server will never take is left out, since points wait behind it."""
        try:
            self._confirm(self._post(contents._replace(receipt=self.receipt)), 0)
        except Refused as refusal:
            if refusal.status not in _FOR_ITS_CONTENT:
                raise
            return refusal
        return None

    def _confirm(self, reply: dict[str, Any], points: int) -> None:
        writes = reply.get("writes")
        if "points" in reply and _store_id_in(reply) != self._store_id:
            raise NewStore("its database keeps changing. Give all servers behind this URL the same --db")
        if self.receipt and isinstance(writes, int) and writes < self.receipt.writes:
            raise StoreWentBack(writes)
        _require_confirmed(reply, points)
        if self.receipt and isinstance(writes, int):
            self.receipt.writes = writes

    def _post(self, contents: Contents) -> dict[str, Any]:
        headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
        reply = self._server.post(wire.INGEST_PATH, wire.encode(contents), headers).json()
        reply = reply if isinstance(reply, dict) else {}
        self.takes_hparams = reply.get("hparams") is not None
        return dict(reply)


def _require_confirmed(reply: dict[str, Any], points: int) -> None:
    if reply.get("points") != points:
        raise RemoteError("the reply does not confirm the points. Check that the URL is a stats API", "reply")


def _store_id_in(reply: dict[str, Any]) -> str | None:
    return None if reply.get("store_id") is None else str(reply["store_id"])
