"""Points that a restart wrote over, and points with no step."""

import math

from playwright.sync_api import expect

from tests.support.api import batch
from tests.support.browser import HIGH, LOW
from tests.support.events import EPOCH, A, B


def test_a_chart_counts_what_a_restart_wrote_over_and_shows_it_on_request(api, visit):
    api.ingest(batch(range(11), [5] * 11), batch([0, 1], tag="whole", start=11))
    api.ingest(batch(range(5, 11), [1] * 6, file=B, start=20))
    tab = visit(api, "smoothing=0")
    chart = tab.chart()
    chart.until_ink((0.2, HIGH), (0.8, LOW), absent=[(0.8, HIGH)])
    expect(chart.hidden).to_have_text("6 points are hidden by a restart or a repeated step. Show them")
    tab.chart("whole").until_ink()
    expect(tab.chart("whole").hidden).to_be_hidden()
    assert len(chart.download()[1]) == 11

    tab.control("Show them", "button").press("Enter")
    expect(tab.control("Every point")).to_be_checked()
    expect(tab.control("Step")).to_be_checked()
    expect(chart.hidden).to_be_hidden()
    expect(tab.control("Chart of loss", "group")).to_be_focused()
    assert "points=scalars" in tab.page.url
    chart.until_reads(0.8, ["run", "5", "8"], y=HIGH)
    chart.until_reads(0.8, ["run", "1", "8"], y=LOW)
    assert len(chart.download()[1]) == 17
    tab.page.go_back()
    expect(chart.hidden).to_be_visible()


def test_the_hidden_count_follows_the_runs_and_fits_a_phone(api, visit):
    api.ingest(batch([1, 2, 2], run="a"), batch(range(3000), run="b"))
    tab = visit(api, "source=logs&run=a&run=b", viewport={"width": 320, "height": 900})
    note = tab.chart().hidden
    expect(note).to_contain_text("1 point is hidden")
    api.ingest(batch([1000, 1001], run="b", file=B, start=3000))
    tab.poll()
    expect(note).to_contain_text("2,001 points are hidden")
    expect(note.locator("span")).to_have_attribute("title", "a: 1 point\nb: 2,000 points")
    note.evaluate("note => note.scrollIntoView({ block: 'center' })")
    for part in (note.locator("span"), note.get_by_role("button")):
        expect(part).to_be_in_viewport(ratio=0.95)

    tab.follow("source=logs&run=b&zoom=0,10")
    expect(note).to_contain_text("In the whole range, 2,000 points are hidden")


def test_a_chart_follows_a_restart_that_only_another_tag_shows(api, visit):
    api.ingest(batch(range(1, 11)), batch([3, 6, 9], tag="rare", start=10))
    api.ingest(batch([6], tag="rare", file=B, start=20))
    tab = visit(api)
    expect(tab.chart("rare").hidden).to_contain_text("1 point is hidden")
    api.ingest(batch([6, 7], file=B, start=21))
    tab.poll()
    expect(tab.chart("rare").hidden).to_contain_text("2 points are hidden")
    tab.chart("rare").until_reads(1, ["run", "3"])


def test_every_point_draws_no_line_between_stretches_and_smooths_each_alone(api, visit):
    def file(name, steps, value, first_second):
        times = [EPOCH + first_second + n for n in range(len(steps))]
        return batch(steps, [value] * len(steps), file=name, wall_times=times)

    # B goes on at a higher step, so only the server knows of that break. The last two are one spot each.
    api.ingest(
        file(A, range(41), 5, 0),
        file(B, range(60, 101), 1, 60),
        file(f"{B}.1", [20], 2, 20),
        batch([30, 30], [4, 4], file=f"{B}.2", wall_times=[EPOCH + 30] * 2),
        file(f"{B}.3", range(70, 91), 4, 70),
    )

    def height(value):
        return LOW + (HIGH - LOW) * (value - 1) / 4

    drawn = [(20, 5), (40, 5), (60, 1), (62, 1), (20, 2), (30, 4), (70, 4), (80, 4)]
    between = [(50, 3), (60, 1.5), (25, 3), (50, 4)]
    tab = visit(api)
    for axis, origin in (("step", 0), ("time", EPOCH), ("elapsed", 0)):
        for low, high in ((0, 100), (10, 85)):
            zoom = f"&zoom={origin + low},{origin + high}" if low else ""
            tab.follow(f"source=logs&run=run&points=scalars&axis={axis}{zoom}")
            present, absent = (
                [((x - low) / (high - low), height(value)) for x, value in spots]
                for spots in (drawn, between)
            )
            tab.chart().until_ink(*present)
            tab.chart().until_ink(*present, absent=absent, faint=True)
    tab.chart().until_reads(50 / 75, ["run", "1", "1", "60"], y=LOW)


def test_the_faint_line_also_breaks_where_a_stretch_begins_with_no_time(api, visit):
    api.ingest(
        batch([0, 1, 2], [1, 5, 5], wall_times=[EPOCH, EPOCH + 20, EPOCH + 40]),
        batch([3, 4, 5], [1, 1, 1], file=B, wall_times=[math.nan, EPOCH + 60, EPOCH + 100]),
    )
    chart = visit(api, "points=scalars&axis=time&smoothing=0.99").chart()
    chart.until_ink((0.3, HIGH), (0.8, LOW), absent=[(0.5, 0.5)], faint=True)
    chart.until_ink((0.8, LOW), absent=[(0.3, HIGH)])


def test_a_late_point_at_step_0_stands_alone_in_time_and_does_not_move_the_start(api, visit):
    api.ingest(
        batch([7, 15, 23], [5, 5, 5], wall_times=[EPOCH, EPOCH + 10, EPOCH + 20]),
        batch([0], [1], file="events.out.tfevents.1000.host", wall_times=[EPOCH + 40]),
    )
    # In both, the late point comes first from the server. A curve is smoothed by step on every axis.
    for points, smoothed in (("curves", "3.5"), ("scalars", "5")):
        chart = visit(api, f"axis=elapsed&points={points}").chart()
        chart.until_ink((0, HIGH), (0.5, HIGH), (1, LOW), absent=[(0.5, 0.5), (0.75, 0.5)], faint=True)
        chart.until_reads(0, ["run", "5", smoothed, "7", "0s"])
        chart.until_reads(1, ["run", "1", "1", "0", "40s"])


def test_values_with_no_step_are_counted_by_step_and_all_drawn_in_time(api, visit):
    api.ingest(batch([0] * 10, range(1, 11)))
    tab = visit(api, "smoothing=0")
    chart = tab.chart()

    def has_all_ten():
        for n in range(10):
            chart.until_reads(n / 9, ["run", str(n + 1), "0"])
        chart.until_ink((0, LOW), (0.5, 0.5), (1, HIGH))
        expect(chart.hidden).to_be_hidden()
        assert len(chart.download()[1]) == 10

    for axis in ("Time", "Elapsed"):
        tab.control(axis).check()
        has_all_ten()
        expect(tab.control("Curves")).to_be_checked()
        expect(chart.note).to_have_text("Every value was logged at step 0, so all are drawn.")
        tab.control("Step").check()
        expect(chart.hidden).to_contain_text("9 points are hidden: every value was logged at step 0.")
        chart.until_reads(0.5, ["run", "10", "0"])
    assert len(chart.download()[1]) == 1

    tab.control("Show them by time", "button").click()
    expect(tab.control("Elapsed")).to_be_checked()
    expect(tab.control("Every point")).to_be_checked()
    has_all_ten()
    tab.control("Step").check()
    expect(chart.note).to_contain_text("Time or Elapsed tells them apart.")
