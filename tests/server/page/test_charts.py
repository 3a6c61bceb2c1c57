"""Axes, scales, marks and the CSV."""

import math
import re
import sys

from playwright.sync_api import expect

from tests.support.api import batch
from tests.support.browser import HIGH, LOW
from tests.support.events import EPOCH
from tests.support.process import wait_until
from tests.support.setups import chromium_only


def test_runs_are_overlaid_by_step_by_time_and_by_time_since_their_start(api, visit):
    api.ingest(
        batch([0, 100], [1, 1], run="a", wall_times=[EPOCH, EPOCH + 100]),
        batch([0, 50], [3, 3], run="b", wall_times=[EPOCH + 200, EPOCH + 400]),
    )
    tab = visit(api, "source=logs&run=a&smoothing=0")
    tab.row("b").get_by_role("checkbox").check()
    chart = tab.chart()
    chart.until_ink((0, LOW), (1, LOW))
    chart.until_ink((0, HIGH), (0.5, HIGH), absent=[(0.6, HIGH)], color=1)
    chart.until_reads(1, ["a", "1", "100"], ["b", "3", "50"])

    tab.control("Time").check()
    chart.until_ink((0.5, HIGH), (1, HIGH), absent=[(0.4, HIGH)], color=1)
    chart.until_reads(0, ["a", "1", "0", "Nov 14, 22:13:20"], ["b", "3", "0", "Nov 14, 22:16:40"])
    tab.control("Elapsed").check()
    chart.until_ink((0, HIGH), (1, HIGH), color=1)
    chart.until_reads(1, ["a", "1", "100", "1m 40s"], ["b", "3", "50", "3m 20s"])

    tab.control("Remove a", "button").click()
    chart.until_ink((0.5, 0.5), color=1)  # It keeps its color.
    assert not chart.ink(0)

    def inked_columns():
        return len({x for x, _ in chart.ink(1)})

    solid = inked_columns()
    tab.page.goto(tab.page.url.replace("color=1", "color=11"))  # The twelfth run has the second's color.
    wait_until(lambda: 0.5 < inked_columns() / solid < 0.8)
    expect(tab.page.locator("#legend .swatch")).to_have_css("mask-image", re.compile("repeating"))


def test_the_log_scale_says_what_it_hides_and_smoothing_is_debiased(api, visit):
    api.ingest(batch(range(5), [1, 10, 100, 0, -5]), batch(range(3), [0, 3, 0], tag="noisy", start=5))
    tab = visit(api, "smoothing=0")
    tab.control("Log y", "checkbox").check()
    tab.chart().until_ink((0, LOW), (0.25, 0.5), (0.5, HIGH))
    expect(tab.chart().note).to_have_text("The log scale hides values ≤ 0.")
    assert max(x for x, _ in tab.chart().ink()) < 0.52
    tab.control("Log y", "checkbox").uncheck()
    expect(tab.chart().note).to_be_empty()

    noisy = tab.chart("noisy")
    noisy.until_ink((0.5, HIGH))
    tab.control("Smoothing", "slider").fill("2")
    expect(tab.page.locator("output")).to_have_text("0.5")
    noisy.until_ink((0.5, LOW + (HIGH - LOW) * 2 / 3), absent=[(0.5, HIGH)])
    noisy.until_reads(0.5, ["run", "3", "2", "1"])


def test_spikes_nonfinite_values_and_lone_points_are_visible(api, visit):
    values = [1.0] * 10_001
    values[2000], values[4000], values[6000], values[8000] = 50, math.nan, math.inf, -math.inf
    api.ingest(batch(range(10_001), values), batch([7], [3], tag="lone", start=20_000))
    tab = visit(api, "smoothing=0")
    tab.chart().until_ink((0.2, 0.85), (0.4, 1), (0.6, 1), (0.8, 0), absent=[(0.5, 1)])
    expect(tab.chart().note).to_have_text("× marks NaN. ▲ marks infinity. ▼ marks minus infinity.")  # noqa: RUF001
    tab.chart("lone").until_ink((0.5, 0.5))


def test_extreme_numbers_are_drawn_on_every_axis_and_scale(api, visit):
    most = sys.float_info.max
    series = {
        "huge": {"steps": [0, 1, 2, 3], "values": [-most, most, most, 1e308]},
        "tiny": {"steps": [0, 1], "values": [5e-324, 1e-323]},
        "close": {"steps": [2**63 - 2, 2**63 - 1], "values": [1, 1 + 2**-52]},
        "wide": {"steps": [-(2**63), 2**63 - 1], "values": [5e-324, most], "wall_times": [-1e300, most]},
        "timeless": {"steps": [0, 1, 2], "values": [1, 2, 3], "wall_times": [math.nan, EPOCH, math.inf]},
    }
    api.ingest(*(batch(tag=tag, start=10 * i, **fields) for i, (tag, fields) in enumerate(series.items())))
    tab = visit(api, viewport={"width": 1400, "height": 1200})
    for link in ("axis=step", "log=true", "logx=true", "axis=time", "axis=elapsed&log=true&logx=true"):
        tab.follow(f"source=logs&run=run&{link}")
        for tag in series:
            tab.chart(tag).until_ink()
    expect(tab.chart("timeless").note).to_have_text("Points with no time are hidden.")
    tab.follow("source=logs&run=run&zoom=-1e308,1e308")
    tab.chart("huge").until_reads(0.5, ["run", "1e308"], y=0.7)


def test_the_csv_has_every_page_of_every_shown_run_under_one_header(api, visit):
    api.ingest(batch(range(50_010), run="long"), batch([1], [math.nan], run="short"), batch([1], run="not"))
    name, rows = visit(api, "source=logs&run=long&run=short").chart().download()
    assert name == "loss.csv"
    assert [(row["run"], row["step"]) for row in rows[:-1]] == [("long", str(n)) for n in range(50_010)]
    assert (rows[-1]["run"], rows[-1]["value"]) == ("short", "NaN")


@chromium_only("changes the color scheme")
def test_the_page_follows_the_color_scheme_and_fits_a_phone(api, visit):
    def background():
        color = tab.page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.findall(r"\d+", color)[0])

    api.ingest(batch([0, 1], run="long-name-" * 30))
    tab = visit(api, "smoothing=0", color_scheme="light")
    tab.chart().until_ink((0.5, 0.5))
    light = background()
    tab.page.emulate_media(color_scheme="dark")
    wait_until(lambda: background() < 50 < 200 < light)
    tab.chart().until_ink((0.5, 0.5))  # In the dark scheme's color.

    tab.page.set_viewport_size({"width": 360, "height": 740})
    wait_until(lambda: tab.page.evaluate("document.documentElement.scrollWidth <= innerWidth"))
    tab.chart().card.scroll_into_view_if_needed()
    tab.chart().until_ink((0.5, 0.5), (1, HIGH))


def test_the_log_scale_for_x_has_every_step_and_detail_at_its_start(api, visit):
    values = [1.0] * 10_001
    values[0], values[10], values[20], values[30] = 3, 2, 3, 2  # One bucket of a linear sample.
    api.ingest(
        batch(range(10_001), values),
        batch([-1000, -10, 0, 10, 1000], [1, 2, 3, 2, 1], tag="signed", start=20_000),
        batch([0], [1], tag="zero", start=30_000),
    )
    tab = visit(api, "smoothing=0")
    tab.control("Log x", "checkbox").check()
    tab.page.reload()
    chart = tab.chart()

    def place(step):
        return math.log10(2 * step) / math.log10(2 * 10_000)  # From 0 to 1 is as far as from 1 to 2.

    chart.until_ink((0, HIGH), (place(10), 0.5), (place(20), HIGH), (place(30), 0.5), (1, LOW))
    chart.until_reads(0, ["run", "3", "0"], y=HIGH)
    tab.chart("signed").until_ink((0, LOW), (0.435, 0.5), (0.5, HIGH), (0.565, 0.5), (1, LOW))
    tab.chart("zero").until_ink((0.5, 0.5))
    chart.drag(place(10), place(100))
    chart.until_ink((math.log10(2), HIGH), (math.log10(3), 0.5))
    tab.control("Time").check()
    expect(tab.control("Log x", "checkbox")).to_be_disabled()


def test_a_slow_curve_holds_up_no_other(api, visit):
    held = []
    api.ingest(batch([0, 1], run="quick"), batch([0, 1], run="slow"))
    tab = visit(
        api,
        "source=logs&run=quick&run=slow",
        prepare=lambda page: page.route("**/sampled?*run=slow*", lambda route: held.append(route)),
    )
    tab.chart().until_ink()
    expect(tab.chart().note).to_have_text("Loading 1 curve…")
    held[0].continue_()
    tab.chart().until_ink(color=1)
    expect(tab.chart().note).to_be_empty()
