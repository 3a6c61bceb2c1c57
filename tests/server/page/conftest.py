"""Every test of the page also fails on an error or an outside request."""

import functools
from contextlib import ExitStack

import pytest
from playwright.sync_api import sync_playwright

from tests.support.browser import Tab
from tests.support.setups import CHOSEN, LAUNCHERS


@pytest.fixture
def setup():
    """`everywhere` gives it other values."""
    return CHOSEN


@pytest.fixture(scope="package")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="package")
def browser_of(downloads):
    with sync_playwright() as playwright, ExitStack() as running:
        yield functools.cache(
            lambda name: running.enter_context(LAUNCHERS[name](playwright, downloads_path=downloads))
        )


@pytest.fixture
def browser(browser_of, setup):
    return browser_of(setup.browser)


@pytest.fixture
def store(request, setup):
    """An empty database, as --db takes it."""
    return "store.db" if setup.database == "sqlite" else request.getfixturevalue("postgresql").make_database()


@pytest.fixture
def api(serve, store):
    return serve("--db", store)


@pytest.fixture
def visit(browser, downloads):
    """Opens a tab. The browser logs failed requests as errors; with `refusals`, those are expected."""
    opened = []

    def visit(api, link="", *, refusals=False, prepare=lambda page: None, **options):
        options = {"viewport": {"width": 1400, "height": 800}, "timezone_id": "UTC"} | options
        tab = Tab(browser.new_page(**options), api.url, downloads)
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
