"""The sink `remote-write:URL`: samples with their wall times, by Prometheus's remote write 1.0."""

from collections import Counter
from collections.abc import Sequence

from tbwatch.errors import StoreError
from tbwatch.model import Batch
from tbwatch.sinks.checks import refuse_unknown_options
from tbwatch.sinks.protocol import SinkContext
from tbwatch.sinks.remote_write.delivery import Delivery, Recent
from tbwatch.sinks.remote_write.login import Login
from tbwatch.sinks.remote_write.receiver import Receiver
from tbwatch.sinks.web import checked_url

_EXAMPLE = "remote-write:http://127.0.0.1:9090/api/v1/write"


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
        self._unfinished: Delivery | None = None

    def open(self) -> None:
        self._receiver.open(self._login.read())

    def write(self, batches: Sequence[Batch]) -> Counter[str]:
        delivery, self._unfinished = self._unfinished, None
        if not delivery or delivery.batches != list(batches):
            delivery = Delivery(batches, self._receiver, self._recent)
        try:
            return delivery.finish()
        except StoreError:
            self._unfinished = delivery  # From the start, the server would refuse what it has already.
            raise

    def close(self) -> None:
        self._receiver.close()
