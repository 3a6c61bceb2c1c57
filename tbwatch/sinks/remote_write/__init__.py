"""The sink `remote-write:URL`: samples with their wall times, by Prometheus's remote write 1.0."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import structlog

from tbwatch.model import Batch
from tbwatch.sinks.checks import refuse_unknown_options
from tbwatch.sinks.protocol import SinkContext
from tbwatch.sinks.remote_write.delivery import Delivery, Recent
from tbwatch.sinks.remote_write.login import Login
from tbwatch.sinks.remote_write.receiver import TOO_OLD, Receiver
from tbwatch.sinks.resume import Unfinished
from tbwatch.sinks.web import checked_url

log = structlog.get_logger()

_EXAMPLE = "remote-write:http://127.0.0.1:9090/api/v1/write"
_FOR_HISTORY = (
    "Some points are too old for the server. To have them, give it an out_of_order_time_window "
    "that reaches back so far, and run `tbwatch reset` for this sink."
)


class RemoteWriteSink:
    is_shared = True  # Each series is of one run, so it has one writer.

    def __init__(self, context: SinkContext) -> None:
        refuse_unknown_options(context, Login.KEYS)
        self._login = Login(context)
        self.target = checked_url(context.target, _EXAMPLE, self._login.secrets_go)
        # A server takes history only from old to new, so a single pass sorts as much as it can hold.
        self.write_every = 600.0 if context.once else 0.0
        self._receiver = Receiver(self.target)
        self._recent = Recent()
        self._has_advised = False
        self._unfinished = Unfinished[Delivery]()

    def open(self) -> None:
        self._receiver.open(self._login.read())

    def write(self, batches: Sequence[Batch]) -> Counter[str]:
        start = partial(Delivery, batches, self._receiver, self._recent)
        with self._unfinished.progress(batches, start) as delivery:
            refused = delivery.finish()
        if refused[TOO_OLD] and not self._has_advised:
            self._has_advised = True
            log.warning("history_refused", message=_FOR_HISTORY, target=self.target)
        return refused

    def close(self) -> None:
        self._receiver.close()
