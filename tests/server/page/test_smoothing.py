"""The smoothed line is that of every point."""

import math

import pytest

from tests.support.api import batch
from tests.support.events import EPOCH
from tests.support.plain_smoothing import smoothed
from tests.support.process import wait_until


def test_the_smoothed_value_is_the_same_at_every_zoom_and_width(api, visit):
    values = [5 - step / 5000 + math.sin(step / 3) for step in range(40_000)]
    expected = smoothed(values, 0.99)
    api.ingest(batch(range(40_000), values))
    tab = visit(api, "source=logs&run=run&smoothing=0.99")
    chart = tab.chart()
    chart.until_shown()
    for row in chart.read_by_keys("Home", "Shift+ArrowRight", "Shift+ArrowRight", "ArrowRight", "End"):
        assert float(row[2]) == pytest.approx(expected[int(row[3].replace(",", ""))], abs=1e-4)

    def first_reads(link):
        tab.follow(f"source=logs&run=run&smoothing=0.99&{link}")
        chart.until_shown()
        wait_until(lambda: [row[2:4] for row in chart.read_by_keys("Home")] == [["3.0487", "10,000"]])

    first_reads("zoom=10000,10020")
    tab.page.set_viewport_size({"width": 400, "height": 800})
    first_reads("zoom=10000,11000&points=scalars")
    first_reads(f"axis=time&zoom={EPOCH + 10_000},{EPOCH + 10_100}")
