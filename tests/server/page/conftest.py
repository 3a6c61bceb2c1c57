"""Every test of the page also fails on an error or an outside request."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.support.browser import ARGUMENTS, Tab
from tests.support.tiers import need


@pytest.fixture(scope="package")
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
