"""An empty store, polls, tokens and a server that is away."""

import math
import re
import time
from urllib.parse import urlsplit

from playwright.sync_api import expect

from tests.support.api import Api, batch
from tests.support.browser import HIGH, MARKUP
from tests.support.events import A, append, log, scalar, scalars, write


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


def test_a_pruned_run_leaves_the_others_drawn(api, visit, run, store):
    api.ingest(batch([1], run="kept"), batch([1], run="pruned"))
    tab = visit(api, "source=logs&run=kept&run=pruned", refusals=True)
    tab.chart().until_reads(0.5, ["kept"], ["pruned"])
    assert run("prune", "--db", store, "--run", "pruned").status == 0
    tab.poll()
    expect(tab.page.locator("#legend li").last).to_contain_text("no points")
    tab.chart().until_reads(0.5, ["kept"])
    expect(tab.notice).to_be_hidden()


def test_a_server_that_hangs_is_not_taken_to_say_that_runs_are_live(api, visit):
    api.ingest(batch([1], modified=time.time()))
    tab = visit(api, prepare=lambda page: page.clock.install())
    expect(tab.row("run")).to_contain_text(re.compile("live.*s ago"))
    unanswered = []
    tab.page.route("**/api/**", lambda route: unanswered.append(route))
    tab.poll()
    tab.page.clock.run_for(3000)
    tab.control("Step", "button").click()  # Asking anew must not put the notice off.
    tab.page.clock.run_for(2000)
    assert "Lost touch with the server" in tab.notice.inner_text()
    expect(tab.row("run")).not_to_contain_text(re.compile("live|ago"))

    tab.page.unroute_all(behavior="ignoreErrors")
    tab.poll()
    expect(tab.row("run")).to_contain_text(re.compile("live.*ago"))
    expect(tab.notice).to_be_hidden()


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
