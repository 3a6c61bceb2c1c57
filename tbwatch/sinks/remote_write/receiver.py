"""The wire format, and what a server's replies mean."""

import functools
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tbwatch.sinks.http.client import HttpClient
from tbwatch.sinks.http.login import Login
from tbwatch.sinks.http.replies import Refused, Reply, is_page, wrong_reply
from tbwatch.sinks.options import import_extra
from tbwatch.sinks.remote_write.points import TimedPoint, by_series

TOO_OLD, FUTURE, OUT_OF_ORDER = "too_old", "future", "out_of_order"
SAME_MILLISECOND, LONG_LABEL, BAD_TIME, NAN = "same_millisecond", "long_label", "bad_time", "nan"
ROUTE = "/api/v1/write"  # Prometheus's and VictoriaMetrics's.
OTHERS_ROUTES = ("/api/v1/push", "/api/prom/push", "/api/v1/receive")  # Mimir's, Cortex's and Thanos's.

_HEADERS = {
    "Content-Type": "application/x-protobuf",
    "Content-Encoding": "snappy",
    "X-Prometheus-Remote-Write-Version": "0.1.0",
}
# Prometheus's words, which Thanos and Cortex pass on, and Mimir's error ids. The first match counts.
_REASONS = {
    FUTURE: (b"too far in the future", b"err-mimir-too-far-in-future", b"timestamp too new"),
    OUT_OF_ORDER: (b"out of order sample", b"err-mimir-sample-out-of-order"),
    SAME_MILLISECOND: (b"duplicate sample for timestamp", b"err-mimir-sample-duplicate-timestamp"),
    TOO_OLD: (b"out of bounds", b"too old sample", b"timestamp too old", b"-too-old", b"-too-far-in-past"),
    LONG_LABEL: (b"label value too long", b"err-mimir-label-value-too-long"),
}
_PROBE = {"__name__": "tbwatch_remote_write_probe"}
_BEFORE_ANY_SAMPLE = -(10**15)  # Beyond the longest window that can be set, which is 292 years.
_BAD_HISTOGRAM = b"number of buckets"
_NOT_SNAPPY = b"\xff" * 8 + b"\n"
_SCHEMA = """
name: "remote.proto" syntax: "proto3"
message_type { name: "WriteRequest"
  field { name: "timeseries" number: 1 label: LABEL_REPEATED type_name: "TimeSeries" } }
message_type { name: "TimeSeries"
  field { name: "labels" number: 1 label: LABEL_REPEATED type_name: "Label" }
  field { name: "samples" number: 2 label: LABEL_REPEATED type_name: "Sample" }
  field { name: "histograms" number: 4 label: LABEL_REPEATED type_name: "Histogram" } }
message_type { name: "Histogram"
  field { name: "count_int" number: 1 type: TYPE_UINT64 }
  field { name: "positive_deltas" number: 12 label: LABEL_REPEATED type: TYPE_SINT64 } }
message_type { name: "Label"
  field { name: "name" number: 1 type: TYPE_STRING } field { name: "value" number: 2 type: TYPE_STRING } }
message_type { name: "Sample"
  field { name: "value" number: 1 type: TYPE_DOUBLE } field { name: "timestamp" number: 2 type: TYPE_INT64 } }
"""


class WriteReceiver:
    """Each request returns the reason if the server objects to a sample, and raises on any other fault."""

    def __init__(self, url: str) -> None:
        self.is_atomic = False  # Whether the last objection was Prometheus's, which then stores nothing.
        self.is_victoriametrics = False
        self._compress = import_extra("cramjam", "remote-write", "cramjam").snappy.compress_raw
        self._server = HttpClient(url, _own_words, url_hint=f"Prometheus's route is {ROUTE}.")
        self._newest = 0  # The time of the newest sample that was sent.
        self._empty_probe: str | None = None
        self._undoes_rehearsals: bool | None = None

    def open(self, login: Login) -> None:
        self._server.open(login)
        self._undoes_rehearsals = None
        self._is_receiver = self._server.url.endswith((ROUTE, *OTHERS_ROUTES))
        self._witness = uuid.uuid4().hex

    def close(self) -> None:
        self._server.close()

    def send(self, points: Sequence[TimedPoint]) -> str | None:
        """The points must be sorted by time: an empty Prometheus sets its clock by the first that it sees."""
        self._newest = max(self._newest, points[-1].time)
        return self._post(_request(points))

    def can_rehearse(self) -> bool:
        """Only for a server that has objected: an empty one would set its clock by the question."""
        if self.is_atomic and self._undoes_rehearsals is None:
            self._undoes_rehearsals = self._post_doomed([]) is not None
        return not self.is_atomic or bool(self._undoes_rehearsals)

    def rehearse(self, points: Sequence[TimedPoint]) -> str | None:
        """Whether any of the points collides with its series, without storing them.

        Servers that keep the good samples did so when they first objected to these points.
        """
        reason = self._post_doomed(points) if self.is_atomic else self.send(points)
        return reason if reason in (OUT_OF_ORDER, SAME_MILLISECOND) else None

    def reaches_back_to(self, time: int) -> bool:
        """Asked with an empty series, since a sample shuts out the older ones of its series."""
        probe, self._empty_probe = self._empty_probe or uuid.uuid4().hex, None
        if self._post(_probe(probe, time)) in (None, FUTURE):
            return True
        self._empty_probe = probe
        return False

    def _post_doomed(self, points: Sequence[TimedPoint]) -> str | None:
        """Prometheus undoes a request at its first bad sample, and names that fault. So bad ones come last.

        One is too old. An agent takes any age, so a histogram follows that has a bucket but no span.
        """
        request = _request(points)
        _add_series(request, _PROBE).add(timestamp=_BEFORE_ANY_SAMPLE)
        request.timeseries[-1].histograms.add(count_int=1, positive_deltas=[1])
        try:
            return self._post(request)
        except Refused as refusal:
            if _BAD_HISTOGRAM not in refusal.body:
                raise
            return TOO_OLD

    def _post(self, request: Any) -> str | None:
        try:
            self._store(request)
        except Refused as refusal:
            if not (reason := _reason(refusal)):
                if not _is_bare_conflict(refusal):
                    raise
                self._require_probe_taken(refusal)
                reason = OUT_OF_ORDER
            self.is_atomic = refusal.body.startswith(_REASONS[reason])  # The others put words in front.
            return reason
        return None

    def _store(self, request: Any) -> None:
        reply = self._server.post("", bytes(self._compress(request.SerializeToString())), _HEADERS)
        self.is_victoriametrics = "X-Server-Hostname" in reply.headers
        if not self._is_from_receiver(reply):
            check = f"the URL, which as a rule ends in {ROUTE}"
            raise wrong_reply("that of a remote write receiver", self._server.said(reply), check)

    def _is_from_receiver(self, reply: Reply) -> bool:
        """The protocol ignores the body, but a login page or a health check would lose the points."""
        if body := reply.body.strip():
            if is_page(body) or "html" in reply.headers.get("Content-Type", "") or reply.tells_of_fault():
                return False
        elif not self.is_victoriametrics:  # Its routes for other formats answer 204 to anything.
            return True
        # A lenient receiver takes nonsense, and another answers a GET, but hardly one does both.
        self._is_receiver = (
            self._is_receiver
            or _is_refused(lambda: self._server.post("", _NOT_SNAPPY, _HEADERS))
            or _is_refused(lambda: self._server.get(""))
        )
        return self._is_receiver

    def _require_probe_taken(self, conflict: Refused) -> None:
        """The present comes second, since a sample of that time ends a backfill."""
        for moment in (self._newest, time.time_ns() // 10**6):
            try:
                self._store(_probe(self._witness, moment))
            except Refused as refusal:
                if refusal.status != conflict.status:
                    raise
            else:
                self._newest = moment
                return
        remedy = "It refuses a new series at the present time too, so the points wait. See the server's log"
        raise conflict.with_remedy(remedy) from None


def _is_refused(request: Callable[[], Reply]) -> bool:
    try:
        request()
    except Refused as refusal:
        if refusal.may_pass and refusal.status != 500:  # Some have no other status for a bad body.
            raise
        return True
    return False


def _reason(refusal: Refused) -> str | None:
    if refusal.status == 500 and refusal.body.strip() == b"too old sample":  # From Prometheus 2.42.
        return TOO_OLD
    if refusal.status in (400, 409):  # Thanos answers 409.
        for reason, phrases in _REASONS.items():
            if any(phrase in refusal.body for phrase in phrases):
                return reason
    return None


def _is_bare_conflict(refusal: Refused) -> bool:
    """Some versions of Thanos say no more than this of any sample that they will never take."""
    return refusal.status == 409 and b"conflict" in refusal.body


def _own_words(body: bytes) -> str:
    return "" if is_page(body) else body.decode()


def _request(points: Sequence[TimedPoint]) -> Any:
    request = _request_class()()
    for members in by_series(points):
        labels = members[0].series.labels
        values = _add_series(request, {**labels, "__name__": "tensorboard_scalar"})
        steps = _add_series(request, {**labels, "__name__": "tensorboard_scalar_step"})
        for point in members:
            values.add(timestamp=point.time, value=point.value)
            steps.add(timestamp=point.time, value=float(point.step))
    return request


def _probe(name: str, time: int) -> Any:
    request = _request([])
    _add_series(request, {**_PROBE, "probe": name}).add(timestamp=time)
    return request


def _add_series(request: Any, labels: Mapping[str, str]) -> Any:
    """Returns its list of samples."""
    series = request.timeseries.add()
    for name in sorted(labels):
        series.labels.add(name=name, value=labels[name])
    return series.samples


@functools.cache
def _request_class() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("WriteRequest"))
