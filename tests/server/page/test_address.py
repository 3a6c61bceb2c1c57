"""The address holds the view."""

from urllib.parse import urlsplit

from playwright.sync_api import expect

from tests.support.api import batch
from tests.support.process import wait_until


def test_a_link_restores_the_view_and_a_damaged_one_falls_back(api, visit):
    api.ingest(*(batch(range(1, 101), run=run) for run in ("one", "two", "other")))
    tab = visit(api, "source=logs&run=one&run=two")
    tab.control("Remove one", "button").click()
    tab.page.get_by_label("Filter runs").press_sequentially("two\n")
    tab.page.get_by_label("Filter tags").fill("lo")
    tab.control("Smoothing", "slider").fill("6")
    tab.page.get_by_label("State of runs").select_option("stalled")
    tab.page.get_by_label("Incidents of runs").select_option("any")
    for name in ("Elapsed", "Every point"):
        tab.control(name).check()
    tab.control("Log y", "checkbox").check()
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
    expect(tab.control("Log y", "checkbox")).not_to_be_checked()
    tab.page.go_forward()
    expect(tab.control("Log y", "checkbox")).to_be_checked()

    tab.follow("run=%E0%A4%A&axis=__proto__&smoothing=7&zoom=9,x&color=-1&state&points=%")
    expect(tab.legend).to_have_count(3)
    expect(tab.page.locator(".switch label:has(:checked)")).to_have_text(["Step", "Curves"])
    expect(tab.page.get_by_label("State of runs")).to_have_value("all")
    expect(tab.page.locator("output")).to_have_text("0.6")
    tab.chart().until_ink(color=2)


def test_a_link_that_is_followed_just_as_the_page_selects_runs_is_kept(api, visit):
    """A browser changes the address at once, and tells the page only later."""
    with_the_first_reply = """
        const { text } = Response.prototype;
        Response.prototype.text = function () {
            Response.prototype.text = text;
            return text.call(this).finally(() => { location.hash = "filter=two"; });
        };
    """
    api.ingest(*(batch([1], run=run) for run in ("one", "two")))
    tab = visit(api, prepare=lambda page: page.add_init_script(with_the_first_reply))
    expect(tab.legend).not_to_have_count(0)
    assert (tab.names.all_inner_texts(), tab.legend.all_inner_texts()) == (["two"], ["two"])
    assert "filter=two" in tab.page.url
