"""The table's columns, filters and groups."""

import math
import time
from itertools import product
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.support.api import batch
from tests.support.browser import MARKUP
from tests.support.setups import everywhere

# By lr and seed: the lowest loss, and the last.
LOSSES = {(0.001, 0): (4, 4), (0.001, 1): (6, 6), (0.1, 0): (0.5, 3), (0.1, 1): (1, 1)}


@pytest.fixture
def sweep(api):
    runs = {f"v{n}": each for n, each in enumerate(LOSSES)}
    api.ingest(*(batch([1, 2], LOSSES[each], run=run, tag="val_loss") for run, each in runs.items()))
    api.configure({run: {"lr": lr, "seed": seed, "same": MARKUP} for run, (lr, seed) in runs.items()})
    return api


def cells(tab, row=0):
    return tab.page.locator("#runs tbody tr").nth(row).locator("th, td:not(.badges, .written)")


def test_one_click_shows_which_run_won_and_a_link_keeps_the_columns(sweep, visit):
    tab = visit(sweep)
    headings = tab.page.locator("#runs thead button")
    expect(headings).to_have_text(["Run", "State", "Step", "val_loss last", "lr", "seed", "Last write"])
    tab.control("val_loss", "button").click()
    expect(cells(tab)).to_have_text(["v3", "2", "1", "0.1", "1"])
    expect(tab.page.locator("td.best")).to_have_text(["1"])
    tab.control("val_loss", "button").click()
    expect(tab.names).to_have_text(["v1", "v0", "v2", "v3"])
    expect(tab.page.locator("[aria-sort=descending]")).to_have_text("val_loss last")

    tab.control("Columns", "button").click()
    tab.control("best val_loss", "checkbox").check()
    tab.control("last val_loss", "checkbox").uncheck()
    tab.page.keyboard.press("Escape")
    tab.control("val_loss min", "button").click()
    for each in (tab, visit(sweep, urlsplit(tab.page.url).fragment)):
        expect(cells(each)).to_have_text(["v2", "2", "0.5", "0.1", "0"])


def test_a_wrong_filter_or_column_is_explained_and_can_be_undone(sweep, visit):
    tab = visit(sweep, "sort=gone", refusals=True)
    box, mistake = tab.page.get_by_label("Filter runs"), tab.page.locator("#mistake")
    expect(mistake).to_contain_text("'gone'")
    tab.control("Reset the columns", "button").click()
    box.fill("lr<0.01")
    expect(tab.names).to_have_text(["v0", "v1"])
    box.fill("sead=1")
    expect(mistake).to_contain_text("Did you mean 'seed'?")
    expect(box).to_have_attribute("aria-invalid", "true")
    expect(tab.notice).to_be_hidden()
    box.fill("seed=1 val_loss<2")
    expect(cells(tab)).to_have_text(["v3", "2", "1", "0.1", "1"])
    expect(mistake).to_be_hidden()


@everywhere
def test_seeds_are_grouped_on_a_phone_and_a_nan_seed_is_counted(sweep, visit):
    sweep.ingest(batch([1, 2], [2, math.nan], run="v4", tag="val_loss"))
    sweep.configure({"v4": {"lr": 0.1, "seed": 2, "same": MARKUP}})
    tab = visit(sweep, viewport={"width": 360, "height": 740})
    tab.control("Group", "button").click()
    expect(tab.page.locator("#group-menu")).to_be_in_viewport(ratio=1)
    tab.control("Mean over seeds", "button").click()
    expect(cells(tab, 0)).to_have_text(["2 runs", "0.001", "5 ± 1.4", "2"])
    expect(cells(tab, 1)).to_have_text(["3 runs", "0.1", "2 ± 1.4 (1 NaN)", "2"])
    expect(tab.legend).to_have_text(["lr=0.001", "lr=0.1"])
    assert tab.page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    tab.control("lr=0.001", "checkbox").uncheck()
    assert urlsplit(tab.page.url).fragment == "group=lr=0.1&color=1&by=lr"
    tab.page.reload()
    chart = tab.chart("val_loss")
    chart.card.scroll_into_view_if_needed()
    expect(chart.card).to_contain_text("1 of 3 runs had values that are not finite, from step 2.")
    assert {row["run"] for row in chart.download()[1]} == {"v2", "v3", "v4"}
    tab.control("3 runs", "button").click()
    expect(tab.names).to_have_text(["v2", "v3", "v4"])


def test_the_keyboard_works_the_table_and_updates_leave_it_alone(api, visit):
    names = [f"run{a}{b}" for a, b in product(range(4), range(10))]
    api.ingest(*(batch([1], [n + 1], run=name) for n, name in enumerate(names)))
    tab = visit(api, "runs=none&sort=loss")
    tab.control("Last write", "button").focus()
    for key in ("Tab", "End", "PageUp", "ArrowUp", "Space"):
        tab.page.keyboard.press(key)
    expect(tab.legend).to_have_text(["run28"])
    scroller = tab.page.locator("#scroller")
    top = scroller.evaluate("node => node.scrollTop")

    api.ingest(batch([2], [0.5], run="run28", start=1, modified=time.time()))
    tab.poll()
    expect(tab.names.first).to_have_text("run28")
    expect(tab.control("run28", "checkbox")).to_be_focused()
    assert scroller.evaluate("node => node.scrollTop") == top > 0
    tab.page.keyboard.press("Tab")
    expect(tab.page.get_by_label("Filter tags")).to_be_focused()
