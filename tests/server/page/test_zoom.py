"""Zooming, and the detail that it brings."""

from urllib.parse import parse_qs

import pytest
from playwright.sync_api import expect

from tests.support.api import batch
from tests.support.browser import HIGH, LOW
from tests.support.events import EPOCH, B
from tests.support.process import wait_until
from tests.support.setups import chromium_only


def test_zooming_gives_detail_on_both_sides_of_a_restart(api, visit):
    def read(link, *keys):
        tab.follow(f"source=logs&run=run&smoothing=0&points=scalars&{link}")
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
    chart.until_keys_read("Home ArrowRight ArrowRight End", [10, 11, 12, 10])


def test_dragging_zooms_to_more_detail_and_a_double_click_resets(api, visit):
    api.ingest(batch(range(20_001)))
    tab = visit(api, "smoothing=0")
    chart = tab.chart()
    chart.until_ink()
    chart.drag(0.5, 0.6)
    expect(tab.control("Reset zoom", "button")).to_be_visible()
    wait_until(lambda: chart.steps_by_keys("Home End") == pytest.approx([10_000, 12_000], abs=50))
    chart.double_click()
    chart.until_keys_read("Home End", [0, 20_000])

    # The sample of the whole has two points in forty.
    for axis, start, first in (("step", 5000, 5000), ("time", EPOCH + 7000, 7000)):
        tab.follow(f"source=logs&run=run&smoothing=0&axis={axis}&zoom={start},{start + 50}")
        chart.until_keys_read("Home ArrowRight ArrowRight", [first, first + 1, first + 2])


def zoom_of(tab):
    [zoom] = parse_qs(tab.page.evaluate("location.hash.slice(1)")).get("zoom", [""])
    return [float(end) for end in zoom.split(",") if end]


def test_the_keys_skip_no_step_and_zoom(api, visit):
    api.ingest(batch(range(20_001), [1] * 20_001, run="dense"), batch([0, 20_000], [2, 2], run="sparse"))
    tab = visit(api, "source=logs&run=dense&run=sparse&smoothing=0")
    chart = tab.chart()
    chart.until_shown(colors=2)
    assert [row[0] for row in chart.read_by_keys("End", "ArrowDown")] == ["sparse", "dense"]
    assert chart.steps_by_keys("ArrowLeft ArrowLeft Home ArrowRight") == [19_999, 19_998, 0, 1]
    for _ in range(45):  # Quicker than the points come.
        tab.page.keyboard.press("ArrowRight")
    assert chart.steps_by_keys("ArrowRight") == [47]

    api.ingest(batch([20_001], [1], run="dense", start=20_001))
    asked = len(tab.asked("series/sampled"))
    tab.poll()
    wait_until(lambda: len(tab.asked("series/sampled")) > asked)
    assert chart.steps_by_keys("ArrowRight + +") == [48, 48, 48]
    assert zoom_of(tab) == pytest.approx([36, 5036], abs=1)
    last = zoom_of(tab)[1]
    assert chart.steps_by_keys("End ArrowRight") == [last, last + 1]
    assert zoom_of(tab)[1] > last + 1000
    chart.read_by_keys("-", "-", "-", "-")
    assert zoom_of(tab) == []
    chart.read_by_keys("+", "0")
    assert zoom_of(tab) == []


def test_the_keys_pass_steps_that_share_a_time_and_leave_a_zoom_between_far_steps(api, visit):
    api.ingest(batch(range(0, 200_000, 100), wall_times=[EPOCH + n // 10 for n in range(2000)]))
    tab = visit(api, "source=logs&run=run&smoothing=0&axis=time")
    tab.chart().until_keys_read("Home ArrowRight ArrowRight", [0, 100, 200])
    tab.follow("source=logs&run=run&smoothing=0&zoom=1000,1300")
    wait_until(lambda: tab.chart().steps_by_keys("End") == [1300])
    assert tab.chart().steps_by_keys("ArrowRight ArrowRight") == [1400, 1500]


@chromium_only("moves fingers")
def test_fingers_zoom_and_read_and_still_scroll(api, visit):
    def swipe(*fingers):
        """Each goes from one place on the plot to another."""
        paths = [[chart.pixel(*place) for place in finger] for finger in fingers]
        for share in range(6):
            points = [
                {"id": n} | {key: a[key] + (b[key] - a[key]) * share / 5 for key in "xy"}
                for n, (a, b) in enumerate(paths)
            ]
            touch.send(
                "Input.dispatchTouchEvent",
                {"type": "touchMove" if share else "touchStart", "touchPoints": points},
            )
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    api.ingest(
        *(batch(range(1001), tag=tag, start=1001 * n) for n, tag in enumerate(["loss", "m", "n", "o"]))
    )
    tab = visit(api, "smoothing=0", viewport={"width": 390, "height": 700}, has_touch=True, is_mobile=True)
    chart, touch = tab.chart(), tab.page.context.new_cdp_session(tab.page)
    expect(tab.names).to_have_count(1)
    chart.until_shown()
    swipe([(0.4,), (0.2,)], [(0.6,), (0.8,)])
    wait_until(lambda: zoom_of(tab) == pytest.approx([333, 667], abs=10))
    assert tab.page.evaluate("visualViewport.scale") == 1
    chart.card.get_by_role("button", name="Zoom out").tap()
    wait_until(lambda: zoom_of(tab) == [])
    swipe([(0.2,), (0.7,)])
    wait_until(lambda: zoom_of(tab) == pytest.approx([200, 700], abs=10))

    tab.page.touchscreen.tap(**chart.pixel(0.5))
    wait_until(lambda: [int(row[2]) for row in chart.readout()] == pytest.approx([450], abs=10))
    tab.page.evaluate("scrollBy(0, 20)")
    wait_until(lambda: not chart.readout())
    top, zoom = tab.page.evaluate("scrollY"), zoom_of(tab)
    swipe([(0.5, 0.1), (0.52, 0.9)])
    wait_until(lambda: tab.page.evaluate("scrollY") > top + 50)
    assert (zoom_of(tab), chart.readout()) == (zoom, [])
