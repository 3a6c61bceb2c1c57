"""The sink `otlp:URL`: gauges over OTLP/HTTP."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import structlog

from tbwatch.errors import StoreError
from tbwatch.model import Batch
from tbwatch.sinks.checks import refuse_unknown_options
from tbwatch.sinks.nanoseconds import LAST_SECOND, nanoseconds
from tbwatch.sinks.otlp.receiver import Gauge, Point, Receiver
from tbwatch.sinks.otlp.settings import ExporterSettings
from tbwatch.sinks.protocol import SinkContext
from tbwatch.sinks.resume import Unfinished
from tbwatch.sinks.web import Refused

log = structlog.get_logger()

_VALUES = Gauge("tensorboard_scalar", "The value of a tag.")
_STEPS = Gauge("tensorboard_scalar_step", "The step of that value.", is_of_steps=True)
_PROBE = Gauge("tbwatch_otlp_probe", "Sent after a refusal, to see whether the receiver takes anything.")
_REASONS = {400: "rejected", 413: "too_large"}


@dataclass
class _Outcome:
    """Of one gauge's requests."""

    requests: list[list[Point]]  # Those that are left, the next one last.
    taken: list[Point] = field(default_factory=list)
    partly_rejected: int = 0  # Of those taken. The receiver does not say which.
    refused: Counter[str] = field(default_factory=Counter)


class OtlpSink:
    is_shared = True
    points_per_write = 5000  # About a megabyte, so it also fits the gRPC hops behind a collector.

    def __init__(self, context: SinkContext) -> None:
        refuse_unknown_options(context)
        settings = ExporterSettings(context.target)
        self.target = settings.url
        self._receiver = Receiver(settings)
        self._logged: set[str] = set()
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

    def _points(self, batch: Batch) -> Iterator[Point]:
        labels = {**batch.labels, "source": batch.source, "run": batch.run}
        attributes = [self._receiver.attributes({**labels, "tag": tag}) for tag in batch.tags]
        columns = zip(batch.tag_index, batch.wall_time, batch.value, batch.step, strict=True)
        for index, wall_time, value, step in columns:
            if 1e-9 <= wall_time < LAST_SECOND:  # The time 0 means none.
                yield Point(attributes[index], nanoseconds(wall_time), value, step)

    def _export(
        self, gauge: Gauge, points: list[Point], outcomes: dict[Gauge, _Outcome], origin: Batch
    ) -> _Outcome:
        """Halves a request that is refused, down to the points that are at fault."""
        outcome = outcomes.setdefault(gauge, _Outcome([points] if points else []))
        while requests := outcome.requests:
            request = requests[-1]
            try:
                rejected, remark = self._receiver.export(gauge, request)
            except Refused as refusal:
                if refusal.status not in _REASONS:
                    raise
                if len(request) in (1, len(points)):
                    self._require_probe_taken(origin)
                requests.pop()
                if middle := len(request) // 2:
                    requests += request[middle:], request[:middle]
                else:
                    outcome.refused[_REASONS[refusal.status]] += 1
                    self._log_once(_REASONS[refusal.status], f"The receiver refused a point: {refusal}")
            else:
                if rejected == len(request):
                    self._require_probe_taken(origin)
                outcome.taken += requests.pop()
                outcome.partly_rejected += rejected
                if remark:
                    self._log_once("partial" if rejected else "warning", f"The receiver remarks: {remark}")
        return outcome

    def _require_probe_taken(self, batch: Batch) -> None:
        """If a harmless point is refused too, the fault is the receiver's, and the points wait."""
        attributes = self._receiver.attributes({**batch.labels, "source": batch.source})
        rejected, remark = self._receiver.export(_PROBE, [Point(attributes, time.time_ns(), 0.0, 0)])
        if rejected:
            said = remark and f": {remark.rstrip('.')}"
            raise StoreError(f"it rejects every point{said}. Check its limits and its log", "rejects")

    def _log_once(self, kind: str, message: str) -> None:
        if kind not in self._logged:
            self._logged.add(kind)
            log.warning("receiver_remark", message=message, target=self.target)
