"""What selects runs, and what becomes of the zoom."""

from urllib.parse import urlsplit

from playwright.sync_api import expect

from tests.support.api import batch


def test_the_zoom_lasts_only_while_a_run_that_it_was_made_on_is_drawn(api, visit):
    def tick(*names):
        for name in names:
            tab.row(name).get_by_role("checkbox").click()

    api.ingest(batch([0, 1000], run="long", labels={"size": "l"}), batch([0, 10], [1, 2], run="short"))
    tab = visit(api)
    reset = tab.control("Reset zoom", "button")
    ways = [
        lambda: tab.control("Clear", "button").click(),
        lambda: tick("long"),
        lambda: tick("short", "long"),
        lambda: tab.control("Select all", "checkbox").click(),
        lambda: tab.control("Select best", "button").click(),
        lambda: (tab.control("Group", "button").click(), tab.control("size", "checkbox").check()),
    ]
    for replace in ways:
        tab.follow("source=logs&run=long&zoom=500,600")
        expect(reset).to_be_visible()
        replace()
        expect(reset).to_be_hidden()
        assert "zoom" not in tab.page.url

    tab.follow("source=logs&run=long&zoom=500,600")
    tick("short")
    expect(tab.legend).to_have_text(["long", "short"])
    expect(reset).to_be_visible()


def test_the_best_are_a_rule_that_follows_new_results(api, visit):
    losses = {"a": 3, "b": 1, "c": 2, "broken": float("nan")}
    api.ingest(*(batch([1], [loss], run=run) for run, loss in losses.items()))
    tab = visit(api, "top=9&sort=loss")
    expect(tab.legend).to_have_text(["b", "c", "a"])
    tab.follow("runs=none")
    tab.page.get_by_label("How many").press("Control+a")
    tab.page.keyboard.type("2\n")
    expect(tab.legend).to_have_text(["b", "c"])
    assert urlsplit(tab.page.url).fragment == "sort=loss&top=2"

    api.ingest(batch([2], [0.5], run="a", start=1))
    tab.poll()
    expect(tab.legend).to_have_text(["a", "b"])
    tab.control("Run", "button").click()
    expect(tab.names).to_have_text(["a", "b", "broken", "c"])
    expect(tab.legend).to_have_text(["a", "b"])
    assert "run=a" in tab.page.url


def test_all_that_match_fit_a_short_address_and_the_page_says_how_many_are_drawn(api, visit):
    api.ingest(*(batch([1], run=f"{kind}{n}") for kind in ("big", "small") for n in range(70)))
    tab = visit(api, "runs=none&filter=big&tags=none")
    expect(tab.names).to_have_count(70)
    tab.control("Select all", "checkbox").check()
    expect(tab.legend).to_have_count(60)
    expect(tab.page.locator("#summary")).to_contain_text("70 of 140 runs · The first 60 are drawn")
    assert urlsplit(tab.page.url).fragment == "filter=big&top=all&tags=none"
    tab.page.get_by_label("Filter runs").fill("small69")
    expect(tab.legend).to_have_text(["small69"])


def test_a_keras_run_is_ranked_drawn_and_averaged_by_its_parts(api, visit):
    losses = {"a": 3, "b": 1, "c": 2}
    api.ingest(*(batch([1], [9], run=f"{run}/train") for run in losses))
    api.ingest(*(batch([1], [loss], run=f"{run}/validation") for run, loss in losses.items()))
    api.configure({"a": {"units": 2, "seed": 0}, "b": {"units": 2, "seed": 1}, "c": {"units": 8, "seed": 0}})
    tab = visit(api, "top=1&sort=validation/loss")
    expect(tab.legend).to_have_text(["b", "b/train", "b/validation"])

    group = {"group_by": "units", "group": "units=2", "tag": "validation/loss"}
    assert api.get("group/band", **group)["mean"] == [2]
    stored = [(each["run"], each["tag"]) for each in api.get("group/runs", **group)["runs"]]
    assert stored == [("a/validation", "loss"), ("b/validation", "loss")]
