"""The wire format, and what a server's replies mean."""

import functools
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from tbwatch.errors import StoreError
from tbwatch.sinks.checks import import_extra
from tbwatch.sinks.remote_write.points import Point, by_series
from tbwatch.sinks.web import Access, Endpoint, Refused

TOO_OLD, FUTURE, OUT_OF_ORDER = "too_old", "future", "out_of_order"
SAME_MILLISECOND, LONG_LABEL, BAD_TIME = "same_millisecond", "long_label", "bad_time"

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
_SCHEMA = """
name: "remote.proto" syntax: "proto3"
message_type { name: "WriteRequest"
  field { name: "timeseries" number: 1 label: LABEL_REPEATED type_name: "TimeSeries" } }
message_type { name: "TimeSeries"
  field { name: "labels" number: 1 label: LABEL_REPEATED type_name: "Label" }
  field { name: "samples" number: 2 label: LABEL_REPEATED type_name: "Sample" } }
message_type { name: "Label"
  field { name: "name" number: 1 type: TYPE_STRING } field { name: "value" number: 2 type: TYPE_STRING } }
message_type { name: "Sample"
  field { name: "value" number: 1 type: TYPE_DOUBLE } field { name: "timestamp" number: 2 type: TYPE_INT64 } }
"""


class Receiver:
    """Each request returns the reason if the server objects to a sample, and raises on any other fault."""

    def __init__(self, url: str) -> None:
        self.is_atomic = False  # Whether the last objection was Prometheus's, which then stores nothing.
        self._compress = import_extra("cramjam", "remote-write", "cramjam").snappy.compress_raw
        self._server = Endpoint(url, _own_words, url_hint="Prometheus's route is /api/v1/write.")
        self._empty_probe: str | None = None

    def open(self, access: Access) -> None:
        self._server.open(access)

    def close(self) -> None:
        self._server.close()

    def send(self, points: Sequence[Point]) -> str | None:
        """The points must be sorted by time: an empty Prometheus sets its clock by the first that it sees."""
        return self._post(_request(points))

    def rehearse(self, points: Sequence[Point]) -> str | None:
        """Whether any of the points collides with its series, without storing them.

        Prometheus undoes a request at its first bad sample, and names that fault. So a last one is added
        that is too old. Servers that keep the good samples did so when they first objected to these points.
        """
        request = _request(points)
        _add_series(request, _PROBE).add(timestamp=_BEFORE_ANY_SAMPLE)
        reason = self._post(request)
        return reason if reason in (OUT_OF_ORDER, SAME_MILLISECOND) else None

    def reaches_back_to(self, time: int) -> bool:
        """Asked with an empty series, since a sample shuts out the older ones of its series."""
        probe, self._empty_probe = self._empty_probe or uuid.uuid4().hex, None
        request = _request([])
        _add_series(request, {**_PROBE, "probe": probe}).add(timestamp=time)
        if self._post(request) != TOO_OLD:
            return True
        self._empty_probe = probe
        return False

    def _post(self, request: Any) -> str | None:
        try:
            reply = self._server.post("", bytes(self._compress(request.SerializeToString())), _HEADERS)
        except Refused as refusal:
            if not (reason := _reason(refusal)):
                raise
            self.is_atomic = refusal.body.startswith(_REASONS[reason])  # The others put words in front.
            return reason
        if reply.body.strip():  # A login page, say. Taking it for success would lose the points.
            raise StoreError(
                "the reply is not that of a remote write receiver. Check the URL, and any proxy in between",
                "reply",
            )
        return None


def _reason(refusal: Refused) -> str | None:
    if (
        refusal.status == 500 and refusal.body.strip() == b"too old sample"
    ):  # Prometheus 2.42's status for it.
        return TOO_OLD
    if refusal.status in (400, 409):  # Thanos answers 409.
        for reason, phrases in _REASONS.items():
            if any(phrase in refusal.body for phrase in phrases):
                return reason
    return None


def _own_words(body: bytes) -> str:
    return "" if body.lstrip().startswith(b"<") else body.decode()


def _request(points: Sequence[Point]) -> Any:
    request = _request_class()()
    for members in by_series(points):
        labels = members[0].series.labels
        values = _add_series(request, {**labels, "__name__": "tensorboard_scalar"})
        steps = _add_series(request, {**labels, "__name__": "tensorboard_scalar_step"})
        for point in members:
            values.add(timestamp=point.time, value=point.value)
            steps.add(timestamp=point.time, value=float(point.step))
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
