"""tbwatch's own metrics."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol, runtime_checkable

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, disable_created_metrics
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from tbwatch.config.settings import Settings
from tbwatch.telemetry.status import Status


@runtime_checkable
class Exporter(Protocol):
    """A sink with metrics of its own for /metrics."""

    def collect(self) -> Iterable[Metric]: ...


def new_registry() -> CollectorRegistry:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    return registry


class Labelled:
    """Gives tbwatch's own series the user's labels, so that an alert on a watcher reaches its owner."""

    def __init__(self, exporter: Exporter, settings: Settings) -> None:
        self._exporter = exporter
        self.describe = getattr(exporter, "describe", list)
        self._by_source = {source.name: source.selection.labels for source in settings.sources}
        self._shared = dict(set.intersection(*(set(labels.items()) for labels in self._by_source.values())))

    def collect(self) -> Iterator[Metric]:
        for family in self._exporter.collect():
            for sample in family.samples if family.name.startswith("tbwatch_") else ():
                labels = self._by_source.get(sample.labels.get("source", ""), self._shared)
                sample.labels.update({**labels, **sample.labels})
            yield family


class StatusMetrics:
    def __init__(self, status: Callable[[], Status], settings: Settings) -> None:
        self._status = status
        self._is_sidecar = settings.is_sidecar

    def describe(self) -> Iterator[Metric]:
        """So that a scrape can ask for some of them by name."""
        return self.collect()

    def collect(self) -> Iterator[Metric]:
        status = self._status()
        sinks = {each.name: each for each in status.sinks}.items()
        sources = {each.settings.name: each for each in status.sources}.items()
        yield _family("labels{} 1, with the labels that all its sources have.", [([], 1)])
        yield _family("sidecar{} 1 if it ends with its trainer.", [([], 1)] if self._is_sidecar else [])
        yield _family(
            "points_delivered_total{sink} Points that the sink has stored.",
            (([name], sink.delivered) for name, sink in sinks),
        )
        yield _family(
            "points_refused_total{sink,reason} Points refused for their content.",
            (([name, reason], count) for name, sink in sinks for reason, count in sink.refused.items()),
        )
        yield _family(
            "sink_lag_bytes{sink} Bytes of event files that the sink has not had yet.",
            (([name], sink.lag) for name, sink in sinks),
        )
        yield _family(
            "sink_up{sink} 0 while the sink is failing.", (([name], sink.is_up) for name, sink in sinks)
        )
        yield _family(
            "lost_bytes_total{source,sink} Bytes that vanished before the sink had them.",
            (([source, name], count) for name, sink in sinks for source, count in sink.lost.items()),
        )
        yield _family(
            "source_up{source} 0 while part of the source cannot be listed or read, or hangs.",
            (([name], not (source.faults or source.is_hung)) for name, source in sources),
        )
        yield _family(
            "files{source} Event files in the source.", (([name], source.files) for name, source in sources)
        )
        yield _family(
            "out_of_order_writes_total{source} Files written after a later sibling.",
            (([name], source.out_of_order_writes) for name, source in sources),
        )
        yield _family(
            "damaged_bytes_total{source} Bytes that could not be decoded.",
            (([name], source.damaged_bytes) for name, source in sources),
        )
        yield _family(
            "store_requests_total{source,op} Requests to the storage.",
            (([name, kind], count) for name, source in sources for kind, count in source.requests.items()),
        )


def _family(heading: str, samples: Iterable[tuple[Sequence[str], float]]) -> Metric:
    """`heading` is as in `name{label,label} Meaning.`"""
    name, _, rest = heading.partition("{")
    labels, _, meaning = rest.partition("} ")
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"tbwatch_{name}", meaning, labels=labels.split(",") if labels else [])
    for values, number in samples:
        family.add_metric(values, float(number))
    return family
