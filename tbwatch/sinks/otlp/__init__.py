"""The sink `otlp:URL`: gauges over OTLP/HTTP."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tbwatch.errors import RemoteError
from tbwatch.model import Batch
from tbwatch.sinks.http.replies import Refused
from tbwatch.sinks.http.writes import LAST_SECOND, Unfinished, nanoseconds, refused_alone
from tbwatch.sinks.notices import Notices
from tbwatch.sinks.options import refuse_unknown_options
from tbwatch.sinks.otlp.receiver import Gauge, OtlpPoint, OtlpReceiver
from tbwatch.sinks.otlp.settings import ExporterSettings
from tbwatch.sinks.protocol import SinkContext

_VALUES = Gauge("tensorboard_scalar", "The value of a tag.")
_STEPS = Gauge("tensorboard_scalar_step", "The step of that value.", is_of_steps=True)
_PROBE = Gauge("tbwatch_otlp_probe", "Sent after a refusal, to see whether the receiver takes anything.")
_FOR_CONTENT = (400, 413, 422)
# The Collector answers 500 for some points that it will never take, but so does any server for a hiccup.
_FOR_500 = (
    "The points wait. If this lasts, repair its pipeline for metrics, or, where its log blames certain "
    "points, leave those out with --exclude-tag or --exclude-run"
)


@dataclass
class _Outcome:
    """Of one gauge's requests."""

    requests: list[list[OtlpPoint]]  # Those that are left, the next one first.
    taken: list[OtlpPoint] = field(default_factory=list)
    partly_rejected: int = 0  # Of those taken. The receiver does not say which.
    refused: Counter[str] = field(default_factory=Counter)


class OtlpSink:
    is_shared = True
    points_per_write = 5000  # About a megabyte, so it also fits the gRPC hops behind a collector.

    def __init__(self, context: SinkContext) -> None:
        refuse_unknown_options(context)
        settings = ExporterSettings(context.target)
        self.target = settings.url
        self._receiver = OtlpReceiver(settings)
        self._notices = Notices()
        self._unfinished = Unfinished[dict[Gauge, _Outcome]]()

    def open(self) -> None:
        self._receiver.open()

    def write(self, batches: Sequence[Batch]) -> Counter[str]:
        points = [point for batch in batches for point in self._points(batch)]
        # Each gauge has its own requests, so that the count in a partial success is one of points.
        with self._unfinished.progress(batches, dict) as outcomes:
            values = self._export(_VALUES, points, outcomes, batches[0])
            steps = self._export(_STEPS, values.taken, outcomes, batches[0])
        others = Counter(
            rejected=min(max(values.partly_rejected, steps.partly_rejected), len(steps.taken)),
            bad_time=sum(map(len, batches)) - len(points),
        )
        return values.refused + steps.refused + others

    def close(self) -> None:
        self._receiver.close()

    def _points(self, batch: Batch) -> Iterator[OtlpPoint]:
        labels = {**batch.labels, "source": batch.source, "run": batch.run}
        attributes = [self._receiver.attributes({**labels, "tag": tag}) for tag in batch.tags]
        columns = zip(batch.tag_index, batch.wall_time, batch.value, batch.step, strict=True)
        for index, wall_time, value, step in columns:
            if 1e-9 <= wall_time < LAST_SECOND:  # The time 0 means none.
                yield OtlpPoint(attributes[index], nanoseconds(wall_time), value, step)

    def _export(
        self, gauge: Gauge, points: list[OtlpPoint], outcomes: dict[Gauge, _Outcome], origin: Batch
    ) -> _Outcome:
        outcome = outcomes.setdefault(gauge, _Outcome([points]))

        def send(request: list[OtlpPoint]) -> Refused | list[list[OtlpPoint]]:
            try:
                rejected, remark = self._receiver.export(gauge, request)
            except Refused as refusal:
                if refusal.status == 500:
                    raise refusal.with_remedy(_FOR_500) from None
                if refusal.status not in _FOR_CONTENT:
                    raise
                if len(request) in (1, len(points)):
                    self._require_probe_taken(origin)
                return refusal
            if rejected == len(request):
                self._require_probe_taken(origin)
            outcome.taken += request
            outcome.partly_rejected += rejected
            if remark:
                self._log_once("partial" if rejected else "warning", f"The receiver remarks: {remark}")
            return []

        for _, refusal in refused_alone(outcome.requests, send):
            reason = "too_large" if refusal.status == 413 else "rejected"
            outcome.refused[reason] += 1
            self._log_once(reason, f"The receiver refused a point: {refusal}")
        return outcome

    def _require_probe_taken(self, batch: Batch) -> None:
        """If a harmless point is refused too, the fault is the receiver's, and the points wait."""
        attributes = self._receiver.attributes({**batch.labels, "source": batch.source})
        try:
            rejected, remark = self._receiver.export(_PROBE, [OtlpPoint(attributes, time.time_ns(), 0.0, 0)])
        except Refused as refusal:
            if refusal.status not in _FOR_CONTENT:
                raise
            remedy = "It refuses a harmless point too, so the points wait. Check its pipeline for metrics"
            raise refusal.with_remedy(remedy) from None
        if rejected:
            said = remark and f": {remark.rstrip('.')}"
            raise RemoteError(f"it rejects every point{said}. Check its limits and its log", "rejects")

    def _log_once(self, kind: str, message: str) -> None:
        self._notices.give("warning", "receiver_remark", message, kind, target=self.target)
