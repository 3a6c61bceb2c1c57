"""The wire format, and what a receiver's replies mean."""

import gzip
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from google.protobuf import json_format
from google.protobuf.message import DecodeError

from tbwatch.sinks.http.client import HttpClient
from tbwatch.sinks.http.replies import Reply, is_page, wrong_reply
from tbwatch.sinks.options import import_extra
from tbwatch.sinks.otlp.settings import ExporterSettings
from tbwatch.version import __version__

_STATUS_CODE = b"\x08"  # The start of a google.rpc.Status that tells of a fault, and of no response.


class OtlpPoint(NamedTuple):
    attributes: Sequence[Any]
    time: int  # In nanoseconds.
    value: float
    step: int


class Gauge(NamedTuple):
    name: str
    description: str
    is_of_steps: bool = False


class OtlpReceiver:
    def __init__(self, settings: ExporterSettings) -> None:
        self._service = _messages("collector.metrics.v1.metrics_service_pb2")
        self._common = _messages("common.v1.common_pb2")
        self._settings = settings
        self._resource = {"attributes": self.attributes(settings.resource)}
        hint = "OTLP/HTTP is as a rule on port 4318; gRPC, on 4317, is not supported."
        self._server = HttpClient(settings.url, self._own_words, settings.timeout, hint)

    def open(self) -> None:
        self._server.open(self._settings.login())

    def close(self) -> None:
        self._server.close()

    def attributes(self, labels: Mapping[str, str]) -> list[Any]:
        return [self._common.KeyValue(key=key, value={"string_value": text}) for key, text in labels.items()]

    def export(self, gauge: Gauge, points: Sequence[OtlpPoint]) -> tuple[int, str]:
        """Returns how many of the points the receiver rejected, and its remark if it made one."""
        request = self._service.ExportMetricsServiceRequest()
        scope = request.resource_metrics.add(resource=self._resource).scope_metrics.add(
            scope={"name": "tbwatch", "version": __version__}
        )
        add = scope.metrics.add(name=gauge.name, description=gauge.description).gauge.data_points.add
        for point in points:
            if gauge.is_of_steps:
                add(attributes=point.attributes, time_unix_nano=point.time, as_int=point.step)
            else:
                add(attributes=point.attributes, time_unix_nano=point.time, as_double=point.value)
        body, headers = request.SerializeToString(), {"Content-Type": "application/x-protobuf"}
        if self._settings.is_gzipped:
            body, headers["Content-Encoding"] = gzip.compress(body, compresslevel=1), "gzip"
        outcome = self._response(self._server.post("", body, headers)).partial_success
        rejected = min(max(outcome.rejected_data_points, 0), len(points))
        return rejected, self._server.quote(outcome.error_message)

    def _response(self, reply: Reply) -> Any:
        response, kind = self._service.ExportMetricsServiceResponse(), reply.headers.get("Content-Type", "")
        with suppress(DecodeError, json_format.ParseError, ValueError):
            if not reply.body or ("protobuf" in kind and not reply.body.startswith(_STATUS_CODE)):
                return response.FromString(reply.body)
            # JSON is against the specification, but plain enough, unless it is some gateway's refusal.
            if isinstance(fields := json.loads(reply.body), dict) and (
                "partialSuccess" in fields or not reply.tells_of_fault()
            ):
                return json_format.ParseDict(fields, response, ignore_unknown_fields=True)
        raise wrong_reply("that of an OTLP receiver", self._server.said(reply), "the URL, the credentials")

    def _own_words(self, body: bytes) -> str:
        with suppress(DecodeError):  # A google.rpc.Status has its message in the same field as this.
            if message := self._service.ExportMetricsPartialSuccess.FromString(body).error_message:
                return str(message)
        text = " ".join(body.decode().split())
        return text if text.isprintable() and not is_page(body) else ""


def _messages(module: str) -> Any:
    return import_extra(f"opentelemetry.proto.{module}", "otlp", "opentelemetry-proto")
