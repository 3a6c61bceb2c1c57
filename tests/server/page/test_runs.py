"""States, searches and pages of the table of runs."""

import math
import time

from playwright.sync_api import expect

from tests.support.api import batch
from tests.support.browser import MARKUP
from tests.support.events import EPOCH
from tests.support.process import wait_until
from tests.support.reports import incident, send, verdict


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
        ["live", "NaN", "live", "stalled", "idle", "idle"]
    )
    expect(tab.row("fresh")).to_contain_text("vision")
    expect(tab.row("done").locator("td")).to_have_text(["idle", "1,200", "2", "", "3d ago"])
    expect(tab.row("hung").get_by_title("whether it finished or hangs")).to_be_visible()
    expect(tab.legend).to_have_text(["diverged", "fresh", "hung", "done"])

    states, incidents = (tab.page.get_by_label(f"{name} of runs") for name in ("State", "Incidents"))
    for state, names in {"Running (2)": ["diverged", "fresh"], "Stalled (1)": ["hung"]}.items():
        states.select_option(label=state)
        expect(tab.names).to_have_text(names)
    for old_link, names in {"live": ["diverged", "fresh"], "stalled": ["hung"], "nan": ["diverged"]}.items():
        tab.follow(f"state={old_link}")
        expect(tab.names).to_have_text(names)
    expect(incidents).to_have_value("nan")
    tab.follow("search=*team%3Dvis*+FRE")
    expect(tab.names).to_have_text(["fresh"])
    tab.follow("order=name")
    expect(tab.names).to_have_text(["ancient", "diverged", "done", "fresh", "hung"])
    tab.page.get_by_label("Filter runs").fill("*VISION*")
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
    tab.follow("state=running")
    expect(tab.names).to_have_text(["starting"])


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


def test_many_runs_are_paged_and_only_charts_near_the_viewport_are_fetched(api, visit):
    api.ingest(*(batch([1], run=f"run{n:03}") for n in range(250)))
    api.ingest(*(batch([1], run="run000", tag=f"layer/{n}", start=n + 1) for n in range(1500)))
    tab = visit(api, "source=logs&run=run000&order=name&column=")
    expect(tab.names).to_have_count(100)
    for first in ("run100", "run200"):
        tab.control("Next page", "button").press("Enter")
        expect(tab.names.first).to_have_text(first)
    expect(tab.page.locator("#range")).to_have_text("201\N{EN DASH}250")
    expect(tab.control("Next page", "button")).to_be_disabled()
    assert "page=3" in tab.page.url
    tab.page.get_by_label("Filter runs").fill("run1")
    expect(tab.names.first).to_have_text("run100")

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


def test_words_match_only_what_is_shown_of_a_source(api, visit):
    def finds(word, names):
        tab.follow(f"filter={word}&sort=run")
        expect(tab.page.get_by_text("No run matches.")).to_be_visible(visible=not names)
        expect(tab.names).to_have_text(names)

    api.ingest(*(batch([1], source="/home/resnet/east", run=run) for run in ("resnet", "vit")))
    tab = visit(api)
    finds("resnet", ["resnet"])
    finds("east", [])
    api.ingest(batch([1], source="/home/resnet/west", run="mlp"))
    finds("EAST", ["resnet", "vit"])
    expect(tab.page.locator("#runs .source")).to_have_text(["east", "east"])
    finds("resnet", ["resnet"])
    assert api.get("runs", search="resnet")["total"] == 3
