"""The page, driven in headless Chromium. Every test also fails on an error or an outside request."""

import math
import re
import shutil
import sys
import time
from urllib.parse import urlencode, urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.api import Api, batch
from tests.support.browser import ARGUMENTS, Tab
from tests.support.events import EPOCH, A, B, append, log, scalar, scalars, write
from tests.support.process import wait_until
from tests.support.reports import incident, send, verdict
from tests.support.tiers import need

LOW, HIGH = 0.07, 0.93  # Where a chart has its lowest and its highest value.
MARKUP = '<img src=x onerror="alert(1)">'


@pytest.fixture(scope="module")
def browser():
    # The shell is the same engine, with no browser window to build around each page.
    program = need(shutil.which("chromium-headless-shell") or shutil.which("chromium"), "chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=ARGUMENTS)
        yield browser
        browser.close()


@pytest.fixture
def api(serve):
    return serve("--db", "store.db")


@pytest.fixture
def visit(browser):
    """Opens a tab. The browser logs failed requests as errors; with `refusals`, those are expected."""
    opened = []

    def visit(api, link="", *, refusals=False, prepare=lambda page: None, **options):
        options = {"viewport": {"width": 1400, "height": 800}, "timezone_id": "UTC"} | options
        tab = Tab(browser.new_page(**options), api.url)
        opened.append((tab, refusals))
        prepare(tab.page)
        tab.page.goto(f"{api.url}/#{link}")
        return tab

    yield visit
    for tab, _ in opened:
        tab.page.close()
    for tab, refusals in opened:
        assert [e for e in tab.errors if not (refusals and e.startswith("Failed to load resource"))] == []
        assert [url for url in tab.requests if not url.startswith(f"{tab.url}/")] == []


def aged(run, seconds, values=(1, 2), **fields):
    then = time.time() - seconds
    return batch([0, 1200], values, run=run, modified=then, wall_times=[then - 1, then], **fields)


def test_runs_are_found_by_words_and_by_state_on_the_servers_clock(api, visit):
    api.ingest(
        aged("fresh", 0, labels={"team": "vision"}),
        aged("diverged", 10, [1, math.nan]),
        aged("hung", 1800),
        aged("done", 3 * 86400),
        aged("ancient", 90 * 86400),
    )
    tab = visit(api, prepare=lambda page: page.clock.set_fixed_time(EPOCH))
    expect(tab.names).to_have_text(["diverged", "fresh", "hung", "done", "ancient"])
    expect(tab.page.locator(".badge:visible")).to_have_text(
        ["NaN", "live", "live", "stalled", "idle", "idle"]
    )
    expect(tab.row("fresh")).to_contain_text("team=vision")
    expect(tab.row("done")).to_contain_text("step 1,200 · 3d ago")
    expect(tab.row("hung").get_by_title("whether it finished or hangs")).to_be_visible()
    expect(tab.legend).to_have_text(["fresh", "diverged", "hung", "done"])

    states, incidents = (tab.page.get_by_label(f"{name} of runs") for name in ("State", "Incidents"))
    for state, names in {"Running (2)": ["diverged", "fresh"], "Stalled (1)": ["hung"]}.items():
        states.select_option(label=state)
        expect(tab.names).to_have_text(names)
    for old_link, names in {"live": ["diverged", "fresh"], "stalled": ["hung"], "nan": ["diverged"]}.items():
        tab.page.goto(f"{api.url}/#state={old_link}")
        expect(tab.names).to_have_text(names)
    incidents.select_option("all")
    tab.page.get_by_label("Order of runs").select_option("name")
    expect(tab.names).to_have_text(["ancient", "diverged", "done", "fresh", "hung"])
    tab.page.get_by_label("Find runs").fill("*VISION*")
    expect(tab.names).to_have_text(["fresh"])
    expect(tab.page.locator("#runs .source:visible")).to_have_count(0)
    states.select_option("stalled")
    expect(tab.page.get_by_text("No run matches.")).to_be_visible()


def test_states_and_incidents_are_badges_filters_and_marks_on_the_curve(api, visit):
    api.ingest(batch(range(101), [1] * 101), batch(range(101), [1] * 101, tag="lr", start=101))
    found = [
        incident(step=25, message=MARKUP, wall_time=EPOCH + 75),
        incident("restart_loop", 60, tag="", message="It loops."),
    ]
    send(api, verdict("failed", reason=MARKUP, incidents=found), verdict(run="starting", step=None))
    tab = visit(api, "source=logs&run=run&smoothing=0")
    expect(tab.row("run").locator(".badge:visible")).to_have_text(["failed", "diverged", "restart loop"])
    expect(tab.row("run").locator(".failed")).to_have_attribute("title", f"{MARKUP}\nOn node")
    expect(tab.row("starting").locator(".badge:visible")).to_have_text(["running"])
    loss, other = tab.chart(), tab.chart("lr")
    loss.until_ink((0.25, 0.95), (0.6, 0.95))
    other.until_ink((0.6, 0.95), absent=[(0.25, 0.95)])
    expect(loss.incidents).to_have_text([MARKUP, "It loops."])
    loss.until_reads(0.25, ["run"], [MARKUP])
    tab.control("Elapsed").check()
    loss.until_ink((0.75, 0.95), (0.6, 0.95), absent=[(0.25, 0.95)])

    tab.page.get_by_label("Incidents of runs").select_option(label="Diverged (1)")
    expect(tab.names).to_have_text(["run"])
    tab.page.goto(f"{api.url}/#state=running")
    expect(tab.names).to_have_text(["starting"])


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
    tab.control("Log scale", "checkbox").check()
    tab.chart().until_ink((0, LOW), (0.25, 0.5), (0.5, HIGH))
    expect(tab.chart().note).to_have_text("The log scale hides values ≤ 0.")
    assert max(x for x, _ in tab.chart().ink()) < 0.52
    tab.control("Log scale", "checkbox").uncheck()
    expect(tab.chart().note).to_be_empty()

    noisy = tab.chart("noisy")
    noisy.until_ink((0.5, HIGH))
    tab.control("Smoothing", "slider").fill("2")
    expect(tab.page.locator("output")).to_have_text("0.5")
    noisy.until_ink((0.5, LOW + (HIGH - LOW) * 2 / 3), absent=[(0.5, HIGH)])
    noisy.until_reads(0.5, ["run", "3", "2", "1"])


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
    note.scroll_into_view_if_needed()
    for part in (note.locator("span"), note.get_by_role("button")):
        expect(part).to_be_in_viewport(ratio=0.99)

    tab.page.goto(f"{api.url}/#source=logs&run=b&zoom=0,10")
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
            tab.page.goto(f"{api.url}/#source=logs&run=run&points=scalars&axis={axis}{zoom}")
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
    for points in ("curves", "scalars"):  # In both, the late point comes first from the server.
        chart = visit(api, f"axis=elapsed&points={points}").chart()
        chart.until_ink((0, HIGH), (0.5, HIGH), (1, LOW), absent=[(0.5, 0.5), (0.75, 0.5)], faint=True)
        chart.until_reads(0, ["run", "5", "5", "7", "0s"])
        chart.until_reads(1, ["run", "1", "1", "0", "40s"])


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
    for link in ("axis=step", "log=true", "axis=time", "axis=elapsed&log=true"):
        tab.page.goto(f"{api.url}/#source=logs&run=run&{link}")
        for tag in series:
            tab.chart(tag).until_ink()
    expect(tab.chart("timeless").note).to_have_text("Points with no time are hidden.")
    tab.page.goto(f"{api.url}/#source=logs&run=run&zoom=-1e308,1e308")
    tab.chart("huge").until_reads(0.5, ["run", "1e308"], y=0.7)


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


def test_an_empty_page_says_how_to_fill_it_and_then_follows_a_real_watcher(api, visit, daemon, logs):
    tab = visit(api, "smoothing=0")
    expect(tab.page.get_by_text(f"tbwatch --sink stats:{api.url} LOGDIR")).to_be_visible()
    expect(tab.page.get_by_text("tbwatch --sink sqlite:FILE LOGDIR")).to_be_visible()
    expect(tab.page.get_by_text("found no database")).to_be_visible()
    write(logs / "train" / A, log(0, 4))
    daemon("--sink", f"stats:{api.url}", logs)
    tab.chart().until_reads(1, ["train", "2", "4"])
    expect(tab.page.get_by_text("No runs yet")).to_be_hidden()
    expect(tab.page.get_by_text("found no database")).to_be_hidden()

    append(logs / "train" / A, scalars(5, 8) + scalar(9, value=math.nan, wall_time=time.time()))
    tab.chart().until_reads(1, ["train", "NaN", "9"], ["loss became NaN at step 9."])
    tab.chart().until_ink((8 / 9, HIGH), (1, 1))
    expect(tab.row("train").locator(".badge:visible")).to_have_text(["running", "nonfinite"])


def test_the_page_names_a_database_that_the_server_had_to_make(serve, visit, tmp_path):
    path = tmp_path / f"{MARKUP}{'long' * 30}.db"
    api = serve("--db", path.name)
    tab = visit(api, "search=bookmarked", refusals=True, viewport={"width": 360, "height": 740})
    notice = tab.page.locator("#created")
    expect(notice.get_by_text(str(path), exact=True)).to_be_visible()
    expect(notice).to_contain_text("tbwatch serve --db")
    expect(tab.page.locator("img:not(h1 img)")).to_have_count(0)
    assert tab.page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    api.tbwatch.stop()
    serve("--db", path.name, port=urlsplit(api.url).port)  # This one finds it there.
    tab.poll()
    expect(notice).to_be_hidden()
    expect(tab.page.get_by_text("No runs yet")).to_be_visible()


def test_only_changed_series_are_fetched_again_and_a_hidden_tab_asks_nothing(api, visit):
    api.ingest(batch([0, 1]), batch([0, 1], tag="still", start=2))
    tab = visit(api, "source=logs&run=run", prepare=lambda page: page.clock.install())
    tab.chart("still").until_ink()
    tab.chart().until_ink()
    tab.set_hidden(True)
    tab.page.evaluate("""() => {
        const real = fetch;
        window.fetches = 0;
        window.fetch = (...all) => (fetches++, real(...all));
    }""")
    api.ingest(batch([2], [9], start=4))
    tab.page.clock.run_for(10_000)
    assert tab.page.evaluate("fetches") == 0
    tab.set_hidden(False)
    tab.chart().until_reads(1, ["run", "9"])
    assert len([url for url in tab.asked("series/sampled") if "tag=still" in url]) == 1


def test_rows_keep_their_place_under_the_pointer_and_keep_the_focus(api, visit):
    api.ingest(aged("first", 1000), aged("second", 2000))
    tab = visit(api, "runs=none")
    box = tab.row("second").get_by_role("checkbox")
    box.hover()
    box.focus()
    api.ingest(aged("second", 0, start=2), aged("third", 0))
    tab.poll()
    expect(tab.names).to_have_text(["first", "second", "third"])
    expect(tab.row("second")).to_contain_text("live")
    tab.page.mouse.move(900, 600)
    tab.poll()
    expect(tab.names).to_have_text(["second", "third", "first"])
    expect(box).to_be_focused()

    tab.page.keyboard.press("Space")
    tab.chart().until_ink()
    tab.control("Chart of loss", "group").press("End")
    wait_until(lambda: [row[:2] for row in tab.chart().readout()] == [["second", "2"]])


def test_a_link_restores_the_view_and_a_damaged_one_falls_back(api, visit):
    api.ingest(*(batch(range(1, 101), run=run) for run in ("one", "two", "other")))
    tab = visit(api, "source=logs&run=one&run=two")
    tab.control("Remove one", "button").click()
    tab.page.get_by_label("Find runs").press_sequentially("two")
    tab.page.get_by_label("Filter tags").fill("lo")
    tab.control("Smoothing", "slider").fill("6")
    tab.page.get_by_label("State of runs").select_option("stalled")
    tab.page.get_by_label("Incidents of runs").select_option("any")
    for name in ("Elapsed", "Every point"):
        tab.control(name).check()
    tab.control("Log scale", "checkbox").check()
    tab.chart().until_ink(color=1)
    tab.chart().drag(0.2, 0.6)
    expect(tab.control("Reset zoom", "button")).to_be_visible()

    def controls(tab):
        return tab.page.locator("#app").aria_snapshot()

    tab.page.mouse.move(0, 0)
    copy = visit(api, urlsplit(tab.page.url).fragment)
    wait_until(lambda: controls(copy) == controls(tab), lambda: controls(copy))
    wait_until(lambda: copy.chart().ink(1) == tab.chart().ink(1) != [])

    tab.page.go_back()
    expect(tab.control("Reset zoom", "button")).to_be_hidden()
    tab.page.go_back()
    expect(tab.control("Log scale", "checkbox")).not_to_be_checked()
    tab.page.go_forward()
    expect(tab.control("Log scale", "checkbox")).to_be_checked()

    tab.page.goto(f"{api.url}/#run=%E0%A4%A&axis=__proto__&smoothing=7&zoom=9,x&color=-1&state&points=%")
    expect(tab.legend).to_have_count(3)
    expect(tab.page.locator(".switch label:has(:checked)")).to_have_text(["Step", "Curves"])
    expect(tab.page.get_by_label("State of runs")).to_have_value("all")
    expect(tab.page.locator("output")).to_have_text("0.6")
    tab.chart().until_ink(color=2)


def test_the_csv_has_every_page_of_every_shown_run_under_one_header(api, visit):
    api.ingest(batch(range(50_010), run="long"), batch([1], [math.nan], run="short"), batch([1], run="not"))
    name, rows = visit(api, "source=logs&run=long&run=short").chart().download()
    assert name == "loss.csv"
    assert [(row["run"], row["step"]) for row in rows[:-1]] == [("long", str(n)) for n in range(50_010)]
    assert (rows[-1]["run"], rows[-1]["value"]) == ("short", "NaN")


def test_names_stay_text_in_the_page_the_link_and_the_csv(api, visit):
    run = f"={MARKUP}&run=#%2F+"
    tags = {"": "(empty)", "__proto__": "__proto__", MARKUP: MARKUP, "a\0b": r"a\u0000b", "=1+1": "=1+1"}
    tags["x" * 3000] = f"{'x' * 100}…{'x' * 100}"
    api.ingest(
        *(batch([1], run=run, tag=tag, start=i, labels={MARKUP: MARKUP}) for i, tag in enumerate(tags))
    )
    tab = visit(api, viewport={"width": 1400, "height": 1200})
    expect(tab.legend).to_have_text([run])
    tab.page.reload()
    expect(tab.names).to_have_text([run])
    expect(tab.row(run)).to_contain_text(f"{MARKUP}={MARKUP}")
    for title in tags.values():
        tab.chart(title).until_reads(0.5, [run, "0.5"])
    expect(tab.page.locator("img:not(h1 img)")).to_have_count(0)
    assert tab.page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    name, [row] = tab.chart("=1+1").download()
    assert (name, row["run"], row["tag"]) == ("_1_1.csv", f"'{run}", "'=1+1")


def test_the_legend_tells_apart_sources_that_lie_in_one_directory(api, visit):
    names = [f"Dec29_17-0{minute}-23_gpu-node-17" for minute in (1, 2)]
    runs = [(f"host:/home/vision/experiments/{name}", run) for name in names for run in (".", "train")]
    api.ingest(*(batch([1], [1], source=source, run=run) for source, run in runs))
    tab = visit(api, urlencode([pair for s, r in runs for pair in (("source", s), ("run", r))]))
    expected = [text for name in names for text in (name, f"train · {name}")]
    expect(tab.page.locator("#legend .name")).to_have_text(expected)


def test_sources_are_shown_where_there_are_several(api, visit):
    runs = [("east", "."), ("east", "train"), ("west", "validation")]
    api.ingest(*(batch([1], [i + 1], source=source, run=run) for i, (source, run) in enumerate(runs)))
    tab = visit(api, urlencode([pair for s, r in runs for pair in (("source", s), ("run", r))]))
    expect(tab.names).to_have_text(["east", "train", "validation"])
    expect(tab.page.locator("#runs .source:visible")).to_have_text(["east", "west"])
    tab.chart().until_reads(0.5, ["east", "1"], ["train · east", "2"], ["validation · west", "3"])
    tab.control("Remove validation · west", "button").click()
    expect(tab.legend).to_have_text(["east", "train"])
    tab.page.get_by_label("Find runs").fill("validation")
    expect(tab.page.locator("#runs .source:visible")).to_have_text(["west"])


def test_many_runs_are_paged_and_only_charts_near_the_viewport_are_fetched(api, visit):
    def shorten(route):
        """The server may send fewer than were asked for."""
        route.continue_(url=re.sub(r"limit=\d{3,}", "limit=70", route.request.url))

    api.ingest(*(batch([1], run=f"run{n:03}") for n in range(250)))
    api.ingest(*(batch([1], run="run000", tag=f"layer/{n}", start=n + 1) for n in range(1500)))
    tab = visit(
        api, "source=logs&run=run000&order=name", prepare=lambda page: page.route("**/runs?*", shorten)
    )
    expect(tab.names).to_have_count(100)
    tab.page.get_by_role("button", name="Show more (150 left)").click()
    expect(tab.names).to_have_count(200)

    tab.chart("layer/0").until_ink()
    tab.chart("layer/150").card.scroll_into_view_if_needed()
    tab.chart("layer/150").until_ink()
    expect(tab.chart("layer/0").card.locator("canvas")).to_have_count(0)
    assert len(tab.asked("series/sampled")) < 30
    tab.page.get_by_label("Filter tags").fill("LAYER 1499")
    expect(tab.titles).to_have_text(["layer/1499"])
    tab.chart("layer/1499").until_ink()
    tab.page.get_by_label("Filter tags").fill("*los* | lay*1498|(a+)+$|")
    expect(tab.titles).to_have_text(["layer/1498", "loss"])
    tab.page.unroute_all(behavior="ignoreErrors")


def test_a_pruned_run_leaves_the_others_drawn(api, visit, run):
    api.ingest(batch([1], run="kept"), batch([1], run="pruned"))
    tab = visit(api, "source=logs&run=kept&run=pruned", refusals=True)
    tab.chart().until_reads(0.5, ["kept"], ["pruned"])
    assert run("prune", "--db", "store.db", "--run", "pruned").status == 0
    tab.poll()
    expect(tab.page.locator("#legend li").last).to_contain_text("no points")
    tab.chart().until_reads(0.5, ["kept"])
    expect(tab.notice).to_be_hidden()


def test_the_read_token_is_asked_for_and_kept_out_of_addresses(serve, visit):
    api = serve(variables={"TBWATCH_READ_TOKEN": "s3cret", "TBWATCH_WRITE_TOKEN": "write"})
    Api(api.url, "write").ingest(batch([1]))
    tab = visit(api, refusals=True)
    for sent, token in (({}, "wrong"), ({"Authorization": "Bearer wrong"}, "s3cret")):
        refusal = tab.page.request.get(f"{api.url}/api/v1/runs", headers=sent).json()["detail"]
        expect(tab.page.get_by_text(refusal)).to_be_visible()
        tab.page.get_by_label("Read token").fill(token)
        tab.page.keyboard.press("Enter")
    tab.chart().until_ink()
    tab.page.reload()
    assert len(tab.chart().download()[1]) == 1
    assert "s3cret" not in " ".join([tab.page.url, *tab.requests])
    assert tab.page.evaluate("localStorage.length") == 0


def test_notices_tell_of_a_refusal_or_an_absent_server_until_it_is_back(serve, visit):
    api = serve(variables={"TBWATCH_WRITE_TOKEN": "write"})
    Api(api.url, "write").ingest(batch([1]))
    tab = visit(api, refusals=True)
    expect(tab.notice).to_contain_text("This server has no read token")
    api.tbwatch.stop()
    tab.poll()
    expect(tab.notice).to_contain_text("cannot be reached")
    serve(port=urlsplit(api.url).port)
    tab.chart().until_ink()
    expect(tab.notice).to_be_hidden()

    tab.page.context.set_offline(True)
    tab.poll()
    expect(tab.page.locator("#runs")).to_have_css("opacity", "0.45")
    tab.control("CSV", "button").click()
    expect(tab.chart().card).to_contain_text("No CSV")
    tab.page.context.set_offline(False)
    tab.poll()
    expect(tab.page.get_by_text("No CSV")).to_be_hidden()
    expect(tab.page.locator("#runs")).to_have_css("opacity", "1")


def test_the_page_works_under_a_path_prefix_and_asks_for_its_slash(api, visit, browser):
    def forward(route):
        route.fulfill(response=route.fetch(url=route.request.url.replace("/prefix", "", 1)))

    api.ingest(batch([1]))
    # A poll that comes after the forwarding has ended gets a 404.
    tab = visit(
        Api(f"{api.url}/prefix"), refusals=True, prepare=lambda page: page.route("**/prefix/**", forward)
    )
    tab.chart().until_ink()
    assert len(tab.chart().download()[1]) == 1
    expect(tab.page.get_by_text("add a slash")).to_have_count(0)

    bare = browser.new_page()  # Not a `visit`: its requests leave the prefix, and fail.
    bare.route("**/page/*", lambda route: route.abort())
    bare.route("**/prefix", forward)
    bare.goto(f"{api.url}/prefix")
    expect(bare.get_by_text("add a slash")).to_be_visible()
    bare.close()
    tab.page.unroute_all(behavior="ignoreErrors")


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
