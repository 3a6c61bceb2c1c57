"""Keeps the quick tier to the tests that run wherever tbwatch builds. A pytest plugin."""

import os
from itertools import filterfalse

import pytest

# These start a server or another program that pip does not bring.
SLOW_FIXTURES = {
    "browser", "postgresql", "rotel", "servers", "shared", "shared_server", "unprivileged", "victoria",
}  # fmt: skip
# A parameter that ends in one of these words picks such a server.
SLOW_PARAMETERS = {"azurite", "gcs-emulator", "minio", "postgresql"}
_MARK_IT = "A quick test must run everywhere: mark this one with @pytest.mark.slow."

THOROUGH = bool(os.environ.get("THOROUGH"))

_in_quick_test = False


def amount(usual, thorough):
    return thorough if THOROUGH else usual


def need(found, what):
    """Skip for want of a program, except in CI, which installs them all."""
    if _in_quick_test:  # Even if it was found, or only a fresh machine would show the mistake.
        pytest.fail(f"This test needs {what}. {_MARK_IT}", pytrace=False)
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return found


def _is_quick(item):
    return not (item.get_closest_marker("slow") or item.get_closest_marker("deploy"))


def _is_thorough(item):
    """The Python decoder meets each situation in one process, and the compiled one also across restarts."""
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    is_both = (parameters.get("decoder"), parameters.get("scene")) == ("python", "restarts")
    return is_both or item.get_closest_marker("thorough")


def _may_lack_something(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    words = {each.rpartition(" ")[2] for each in parameters if isinstance(each, str)}
    return (
        SLOW_FIXTURES & {*item.fixturenames} or SLOW_PARAMETERS & words or item.get_closest_marker("skipif")
    )


def pytest_itemcollected(item):
    if _is_quick(item) and _may_lack_something(item):
        item.add_marker("slow")


def pytest_collection_modifyitems(config, items):
    if not THOROUGH:
        config.hook.pytest_deselected(items=[*filter(_is_thorough, items)])
        items[:] = filterfalse(_is_thorough, items)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    global _in_quick_test
    _in_quick_test = _is_quick(item)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and not hasattr(report, "wasxfail") and _is_quick(item):
        report.outcome, report.longrepr = "failed", f"{report.longrepr[-1]}. {_MARK_IT}"
    return report


def pytest_terminal_summary(terminalreporter, config):
    if "not slow" in config.getoption("markexpr"):
        terminalreporter.line(
            "This leaves out the slow tests. `make test-slow` runs them, with the same TESTS."
        )
