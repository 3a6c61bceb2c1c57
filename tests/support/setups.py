"""Which browser and which database the page is tested on. PAGE_BROWSER and PAGE_DATABASE choose."""

import os
import shutil
from typing import NamedTuple

import pytest

from tests.support.tiers import need


class Setup(NamedTuple):
    browser: str
    database: str


def _chromium(playwright, **options):
    # The shell is the same engine, with no browser window to build around each page.
    program = need(shutil.which("chromium-headless-shell") or shutil.which("chromium"), "chromium")
    offline = ["--no-proxy-server", "--disable-background-networking"]
    offline.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    return playwright.chromium.launch(executable_path=program, args=["--no-sandbox", *offline], **options)


def _firefox(playwright, **options):
    """A stock one, over WebDriver BiDi."""
    program = need(shutil.which("firefox-esr") or shutil.which("firefox"), "firefox")
    preferences = {"network.proxy.type": 0, "network.dns.disabled": True}
    preferences["browser.download.alwaysOpenPanel"] = False  # It would take the focus.
    preferences |= {"ui.primaryPointerCapabilities": 6, "ui.allPointerCapabilities": 6}  # It has a mouse.
    return playwright.firefox.launch(
        channel="moz-firefox", executable_path=program, firefox_user_prefs=preferences, **options
    )


def _chosen(variable, *choices):
    if (choice := os.environ.get(variable) or choices[0]) not in choices:
        raise pytest.UsageError(f"{variable} must be {' or '.join(choices)}, not {choice!r}.")
    return choice


LAUNCHERS = {"chromium": _chromium, "firefox": _firefox}
CHOSEN = Setup(_chosen("PAGE_BROWSER", *LAUNCHERS), _chosen("PAGE_DATABASE", "sqlite", "postgresql"))

# For a few telling tests: each costs CI a few seconds more.
everywhere = pytest.mark.parametrize("setup", sorted({CHOSEN, Setup("firefox", "postgresql")}), ids="-".join)


def chromium_only(what):
    return pytest.mark.skipif(CHOSEN.browser != "chromium", reason=f"Playwright {what} only in Chromium")
