"""The runs' states and incidents on /metrics."""

import heapq
import time
from collections import Counter
from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from tbwatch.health.monitor import Monitor
from tbwatch.verdict import Kind, RunState, Verdict

_MOST_RUNS = 10_000
_NEWS_LASTS = 86400.0

_Shown = tuple[dict[str, str], Verdict, dict[str, float]]  # A run's labels, verdict and times of news.


class HealthMetrics:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor

    def describe(self) -> Iterator[Metric]:
        """So that a scrape can ask for some of them by name."""
        return self._families([])

    def collect(self) -> Iterator[Metric]:
        """It takes no lock, since the judge may be what hangs."""
        books = self._monitor.books
        runs = [
            (
                {**docket.scanner.settings.selection.labels, "source": source, "run": case.run},
                verdict,
                news_at,
            )
            for source, docket in self._monitor.dockets.items()
            for case in list(docket.cases.values())
            if (verdict := case.verdict)
            and ((news_at := dict(case.news_at)) or not (case.is_gone or case.run in books[source].folders))
        ]
        return self._families(heapq.nlargest(_MOST_RUNS, runs, key=_rank))

    def _families(self, runs: list[_Shown]) -> Iterator[Metric]:
        states = GaugeMetricFamily("tensorboard_run_state", "1 for the state that the run is in.")
        incidents = CounterMetricFamily("tensorboard_run_incidents", "Incidents in the run's logs.")
        news = GaugeMetricFamily(
            "tensorboard_run_news_timestamp_seconds", "When there was last news of this state or incident."
        )
        horizon = time.time() - _NEWS_LASTS
        for labels, verdict, news_at in runs:
            states.add_sample(states.name, {**labels, "state": verdict.state}, 1)
            # Zeros let increase() see a run's first incident.
            counts = Counter(dict.fromkeys(Kind if verdict.is_news else (), 0))
            counts.update(incident.kind for incident in verdict.incidents)
            for kind, count in counts.items():
                incidents.add_sample(f"{incidents.name}_total", {**labels, "kind": kind}, count)
            for event, at in news_at.items():
                if at > horizon:
                    news.add_sample(news.name, {**labels, "event": event}, at)
        yield from (states, incidents, news)
        if self._monitor.notifier:
            yield from self._monitor.notifier.collect()


def _rank(run: _Shown) -> tuple[float, bool, float]:
    """Those with fresh news first, then the running ones, and then the newest."""
    _, verdict, news_at = run
    told_at = max(news_at.values(), default=0.0)
    return told_at > time.time() - _NEWS_LASTS, verdict.state is RunState.RUNNING, verdict.last_write or 0.0
