"""Zooming, and the detail that it brings."""

import pytest
from playwright.sync_api import expect

from tests.support.api import batch
from tests.support.browser import HIGH, LOW
from tests.support.events import EPOCH, B
from tests.support.process import wait_until


def test_zooming_gives_detail_on_both_sides_of_a_restart(api, visit):
    def read(link, *keys):
        tab.page.goto(f"{api.url}/#source=logs&run=run&smoothing=0&points=scalars&{link}")
        return [row[2] for row in tab.chart().read_by_keys(*keys)]

    api.ingest(batch(range(40_000)))
    api.ingest(batch(range(1000, 41_000), file=B, start=40_000))
    tab = visit(api)
    keys = ("Home", "ArrowRight", "End", "ArrowLeft")
    wait_until(lambda: read("zoom=5000,5050", *keys) == ["5,000", "5,001", "5,050", "5,049"])
    for axis, origin in (("time", EPOCH), ("elapsed", 0)):
        link = f"axis={axis}&zoom={origin + 39_975},{origin + 40_025}"
        wait_until(lambda link=link: read(link, *keys) == ["39,975", "39,976", "1,025", "1,024"])
        tab.chart().until_ink((0.25, HIGH), (0.75, LOW), absent=[(0.49, 0.5)])


def test_zooming_in_time_gives_detail_where_every_stretch_has_the_same_steps(api, visit):
    api.ingest(batch([*range(50)] * 160))
    chart = visit(api, "smoothing=0&points=scalars&axis=elapsed&zoom=4010,4060").chart()
    keys = ("Home", "ArrowRight", "ArrowRight", "End")
    wait_until(lambda: [row[2] for row in chart.read_by_keys(*keys)] == ["10", "11", "12", "10"])


def test_dragging_zooms_to_more_detail_and_a_double_click_resets(api, visit):
    def steps_read(*keys):
        return [int(row[2].replace(",", "")) for row in chart.read_by_keys(*keys)]

    api.ingest(batch(range(20_001)))
    tab = visit(api, "smoothing=0")
    chart = tab.chart()
    chart.until_ink()
    chart.drag(0.5, 0.6)
    expect(tab.control("Reset zoom", "button")).to_be_visible()
    wait_until(lambda: steps_read("Home", "End") == pytest.approx([10_000, 12_000], abs=50))
    chart.card.locator(".u-over").dblclick()
    wait_until(lambda: steps_read("Home", "End") == [0, 20_000])

    # The sample of the whole has two points in forty.
    for axis, start, first in (("step", 5000, 5000), ("time", EPOCH + 7000, 7000)):
        tab.page.goto(f"{api.url}/#source=logs&run=run&smoothing=0&axis={axis}&zoom={start},{start + 50}")
        wanted = [first, first + 1, first + 2]
        wait_until(lambda wanted=wanted: steps_read("Home", "ArrowRight", "ArrowRight") == wanted)
