"""tbwatch's own metrics."""

from collections.abc import Iterable
from typing import Protocol, runtime_checkable

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Metric,
    ProcessCollector,
    disable_created_metrics,
)


@runtime_checkable
class Exporter(Protocol):
    """A sink with metrics of its own for /metrics."""

    def collect(self) -> Iterable[Metric]: ...


def new_registry() -> CollectorRegistry:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    return registry


class Metrics:
    def __init__(self) -> None:
        self.registry = new_registry()

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"tbwatch_{name}_total", meaning, labels, registry=self.registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"tbwatch_{name}", meaning, labels, registry=self.registry)

        self.points_delivered = counter("points_delivered", "Points that the sink has stored.", "sink")
        self.points_refused = counter("points_refused", "Points refused for their content.", "sink", "reason")
        self.sink_lag = gauge("sink_lag_bytes", "Bytes of event files that the sink has not had yet.", "sink")
        self.sink_up = gauge("sink_up", "0 while the sink is failing.", "sink")
        self.lost_bytes = counter(
            "lost_bytes", "Bytes that vanished before the sink had them.", "source", "sink"
        )
        self.source_up = gauge("source_up", "0 while part of the source cannot be listed or read.", "source")
        self.files = gauge("files", "Event files in the source.", "source")
        self.out_of_order_writes = counter(
            "out_of_order_writes", "Files written after a later sibling.", "source"
        )
        self.damaged_bytes = counter("damaged_bytes", "Bytes that could not be decoded.", "source")
        self.store_requests = counter("store_requests", "Requests to the storage.", "source", "op")
