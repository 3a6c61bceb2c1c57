"""The legend and the readout: what they say, and where they lie."""

import struct
from urllib.parse import urlencode

from playwright.sync_api import expect

from tests.support.api import batch
from tests.support.browser import HIGH, LOW
from tests.support.process import wait_until
from tests.support.setups import everywhere

SWEEP = [
    f"llama3-8b-sft/openhermes_bs128_warmup500_lr={lr}_wd={wd}_seed={seed}/lightning_logs/version_0"
    for lr in (0.1, 0.03, 0.01, 0.003, 0.001)
    for wd in (0, 0.1)
    for seed in (1, 2, 3)
]
LEVELS = [n * 7 % 30 for n in range(30)]  # Each run is flat, at one of 0 to 29.


def visit_sweep(api, visit, width, height):
    api.ingest(*(batch([0, 100], [level] * 2, run=run) for run, level in zip(SWEEP, LEVELS, strict=True)))
    link = urlencode([("source", "logs"), *(("run", run) for run in SWEEP), ("smoothing", 0)])
    tab = visit(api, link, viewport={"width": width, "height": height})
    expect(tab.legend).to_have_count(30)
    return tab


def float32(number):
    return struct.unpack("f", struct.pack("f", number))[0]


def is_clear_of_the_chart_and_whole(tab, chart):
    def edges(box):
        return box["x"], box["y"], box["x"] + box["width"], box["y"] + box["height"]

    left, top, right, bottom = edges(chart.card.locator(".readout").bounding_box())
    plot, window = edges(chart.card.locator(".u-over").bounding_box()), tab.page.viewport_size
    is_clear = left >= plot[2] or top >= plot[3] or right <= plot[0] or bottom <= plot[1]
    return is_clear and min(left, top) >= 0 and right <= window["width"] and bottom <= window["height"]


@everywhere
def test_thirty_runs_leave_the_chart_in_view_and_read_in_order_in_any_window(api, visit):
    tab = visit_sweep(api, visit, 1280, 800)
    chart = tab.chart()
    expect(tab.names).to_have_count(30)
    expect(chart.area).to_be_in_viewport(ratio=0.9)
    expect(tab.legend.last).not_to_be_in_viewport()
    tab.control("All 30", "button").click()
    expect(tab.legend.last).to_be_in_viewport()
    tab.control("Fewer", "button").click()
    labels = dict(zip(LEVELS, tab.legend.all_text_contents(), strict=True))

    def marks(level):
        chart.area.scroll_into_view_if_needed()
        chart.point_at(0.3, LOW + (HIGH - LOW) * level / 29)
        return [row[1] for row in chart.readout("[aria-current]")] == [str(level)]

    for width, height, level in ((1280, 800, 29), (1280, 380, 0), (360, 640, 17), (740, 360, 4)):
        tab.page.set_viewport_size({"width": width, "height": height})
        wait_until(lambda level=level: marks(level) and is_clear_of_the_chart_and_whole(tab, chart))
        rows = chart.readout()
        top = int(rows[0][1])
        assert [row[:2] for row in rows] == [[labels[top - n], str(top - n)] for n in range(len(rows))]
        if top < 29:
            expect(chart.card.locator(".readout")).to_contain_text(f"{29 - top} higher")
    expect(chart.card.locator(".raised")).to_have_count(1)


def test_a_phone_shows_all_of_each_label(api, visit):
    cut = "nodes => nodes.filter(node => node.scrollWidth > node.clientWidth + 1).length"
    tab = visit_sweep(api, visit, 320, 640)
    chart = tab.chart()
    chart.until_shown()
    wait_until(lambda: chart.point_at(0.5) or len(chart.readout()) > 3)
    for labels in (tab.legend, chart.card.locator(".readout .label")):
        assert len(set(labels.all_text_contents())) == labels.count()
        assert labels.evaluate_all(cut) == 0


def test_values_have_all_their_digits_and_none_of_float32s(api, visit):
    spelt = {
        "1,234,560": 1_234_560,
        "1,234,589": 1_234_589,
        "1,073,741,824": 2**30,
        "123,456,789,012": 123_456_789_012,
        "1,000,000,000,000": float32(1e12),
        "0.1": float32(0.1),
        "0.9999871": float32(0.9999871),
        "1.000000001": 1.000000001,
        "-3.000001e-7": float32(-3.000001e-7),
        "0.3": 0.1 + 0.2,
    }
    api.ingest(
        batch(range(10**15, 10**15 + 10), list(spelt.values())),
        batch([0, 1], [1_234_560, 1_234_589], tag="tokens", start=10),
    )
    tab = visit(api, "smoothing=0.5")
    chart, tokens = tab.chart(), tab.chart("tokens")
    chart.until_shown()
    rows = chart.read_by_keys("Home", *["ArrowRight"] * 9)
    assert [(row[1], row[3]) for row in rows] == [(text, f"{10**15 + n:,}") for n, text in enumerate(spelt)]
    tokens.until_reads(1, ["run", "1,234,589", "1,234,579.3"])

    tab.page.evaluate("""() => {
        window.written = [];
        CanvasRenderingContext2D.prototype.fillText = (text) => written.push(text);
    }""")
    tab.control("Log y", "checkbox").check()
    wait_until(lambda: {"1,234,570", "1,234,580"} <= set(tab.page.evaluate("written")))


def test_a_spike_is_drawn_in_full_color_and_its_tip_reads_it(api, visit):
    values = [1 + step % 3 / 100 for step in range(100_000)]  # Some seventy to a pixel.
    values[62_345], values[30_001] = 6, -4
    api.ingest(batch(range(100_000), values), batch([0, 99_999], [5.5, 5.5], run="near"))
    chart = visit(api, "source=logs&run=run&run=near").chart()
    chart.until_ink((0.62345, HIGH), (0.62345, 0.8), (0.3, LOW), (0.3, 0.2))

    def marked(x, y):
        chart.point_at(x, y)
        return [(row[1], row[3]) for row in chart.readout("[aria-current]")]

    for miss in (-0.003, 0, 0.003):
        wait_until(lambda miss=miss: marked(0.62345 + miss, HIGH) == [("6", "62,345")])
        wait_until(lambda miss=miss: marked(0.3 + miss, LOW) == [("-4", "30,001")])
