"""The sink `remote-write:URL`: samples with their wall times, by Prometheus's remote write 1.0."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from tbwatch.model import Batch
from tbwatch.sinks.http.client import checked_url
from tbwatch.sinks.http.login import LoginSettings
from tbwatch.sinks.http.writes import Unfinished
from tbwatch.sinks.notices import Notices
from tbwatch.sinks.protocol import SinkContext
from tbwatch.sinks.remote_write.delivery import Recent, RemoteWriteDelivery
from tbwatch.sinks.remote_write.horizon import Horizon
from tbwatch.sinks.remote_write.points import oldest_time
from tbwatch.sinks.remote_write.receiver import TOO_OLD, WriteReceiver

_EXAMPLE = "remote-write:http://127.0.0.1:9090/api/v1/write"
_FOR_HISTORY = (
    "Some points are too old for the server. To have them, give it an out_of_order_time_window and a "
    "retention that reach back so far, and run `tbwatch reset` for this sink."
)
_FOR_AGENT = (
    "The server is a Prometheus agent, which forwards no point from before its latest start: no history, and "
    "nothing that was written while it was down. To lose none, write to the server behind it."
)
_FOR_RETENTION = (
    "VictoriaMetrics drops points beyond its retention in silence, and tbwatch cannot read that retention, "
    "so they count as delivered. Let it read /metrics beside /api/v1/write, or see that -retentionPeriod "
    "reaches back to your oldest logs."
)


class RemoteWriteSink:
    is_shared = True  # Each series is of one run, so it has one writer.

    def __init__(self, context: SinkContext) -> None:
        self._login = LoginSettings(context, "remote-write", has_users=True)
        self.target = checked_url(context.target, _EXAMPLE, self._login.secrets_go)
        # A server takes history only from old to new, so a single pass sorts as much as it can hold.
        self.write_every = 600.0 if context.once else 0.0
        self._receiver = WriteReceiver(self.target)
        self._horizon = Horizon(self.target)
        self._recent = Recent()
        self._notices = Notices()
        self._unfinished = Unfinished[RemoteWriteDelivery]()

    def open(self) -> None:
        login = self._login.read()
        self._receiver.open(login)
        self._horizon.open(login)

    def write(self, batches: Sequence[Batch]) -> Counter[str]:
        start = partial(RemoteWriteDelivery, batches, self._receiver, self._recent)
        horizon = self._horizon
        with self._unfinished.progress(batches, start) as delivery:
            limit = horizon.milliseconds(oldest_time(batches))
            if horizon.is_agent:
                self._notices.give("warning", "agent_found", _FOR_AGENT, target=self.target)
            refused = delivery.finish(limit, may_be_agent=horizon.may_be_agent)
        if refused[TOO_OLD] and not horizon.is_agent:
            self._notices.give("warning", "history_refused", _FOR_HISTORY, target=self.target)
        if self._receiver.is_victoriametrics and not horizon.retention:
            self._notices.give("warning", "retention_unknown", _FOR_RETENTION, target=self.target)
        return refused

    def close(self) -> None:
        self._receiver.close()
        self._horizon.close()
