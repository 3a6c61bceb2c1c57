"""The rules that keep servers and skips out of `make test`, tried on a small suite of their own."""

import re
import subprocess
import sys

from tests.support import ROOT

SUITE = """
import pytest
from tests.support.tiers import need

@pytest.fixture
def postgresql(): need(True, "a server")
@pytest.fixture
def client(postgresql): pass

def test_plain(): pass
def test_fixture(client): pass
@pytest.mark.parametrize("kind", ["sqlite", "minio", "server on postgresql"], ids=["a", "b", "c"])
def test_parameter(kind): pass
@pytest.mark.skipif(False, reason="elsewhere")
def test_conditional(): pass
def test_unmarked_need(): need(True, "a program")
def test_unmarked_skip(): pytest.skip("not here")
@pytest.mark.slow
def test_marked_need(): need(False, "a program")
"""


def outcomes(directory, markers):
    (directory / "test_it.py").write_text(SUITE)
    output = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-v",
            "-p",
            "tests.support.tiers",
            "-o",
            "markers=slow",
            "-m",
            markers,
        ],
        cwd=directory,
        env={"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    ).stdout
    return dict(re.findall(r"^test_it.py::test_(\S+) ([A-Z]+)", output, re.MULTILINE)), output


def test_a_quick_test_that_could_skip_fails_and_the_way_to_the_rest_is_shown(tmp_path):
    found, output = outcomes(tmp_path, "not slow")
    assert found == {
        "plain": "PASSED", "parameter[a]": "PASSED", "unmarked_need": "FAILED", "unmarked_skip": "FAILED",
    }  # fmt: skip
    assert "make test-slow" in output


def test_a_test_is_slow_by_its_fixture_its_parameter_or_its_condition(tmp_path):
    assert outcomes(tmp_path, "slow")[0] == {
        **dict.fromkeys(["fixture", "parameter[b]", "parameter[c]", "conditional"], "PASSED"),
        "marked_need": "SKIPPED",
    }
