"""Other people's sinks: the example package as pip installs it, and packages that are faulty."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.events import A, log, write
from tests.support.outputs import query
from tests.support.process import TIMEOUT

EXAMPLE = Path(__file__).parents[1] / "examples" / "per-run-sink"
SOUND = """
class Sink:
    target = ""
    def __init__(self, context): ...
    def open(self): ...
    def write(self, batches): ...
    def close(self): ...
"""


def python(*arguments, cwd, **variables):
    ended = subprocess.run(
        [sys.executable, *arguments],
        cwd=cwd,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
    )
    assert ended.returncode == 0, ended.stdout + ended.stderr


def test_the_example_installs_delivers_and_conforms(run, logs, tmp_path):
    shutil.copytree(EXAMPLE, tmp_path / "package")  # A build litters its directory.
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
    python("-m", "pip", "install", *offline, "--target=site", "./package", cwd=tmp_path)
    installed = {"PYTHONPATH": str(tmp_path / "site")}

    write(logs / "exp" / "1" / A, log(1, 3))
    write(logs / ("long" * 60) / A, log(1, 2))
    for state in ("first", "lost"):
        ended = run("--once", "--sink=per-run:out", f"--state={state}", logs, variables=installed)
        assert (ended.status, ended.logs("points_refused")[0]["reason"]) == (0, "run_too_long")
        stored = query(tmp_path / "out" / "run-exp%2F1.db", "SELECT run, step, value FROM scalars")
        assert stored == [{"run": "exp/1", "step": step, "value": step / 2} for step in (1, 2, 3)]

    shutil.copy(
        EXAMPLE / "test_per_run.py", tmp_path
    )  # Away from the source, so it imports what pip installed.
    pytest_alone = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
    python("-m", "pytest", "--basetemp=temp", "test_per_run.py", cwd=tmp_path, **installed, **pytest_alone)


@pytest.fixture
def install(tmp_path):
    """Returns the variables under which tbwatch finds the package."""

    def install(code, kind="own"):
        info = tmp_path / "site" / "acme-2.1.dist-info"
        write(info / "METADATA", b"Metadata-Version: 2.1\nName: acme\nVersion: 2.1\n")
        write(info / "entry_points.txt", f"[tbwatch.sinks]\n{kind} = acme_sink:Sink\n".encode())
        write(info.parent / "acme_sink.py", code.encode())
        return {"PYTHONPATH": str(info.parent)}

    return install


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import absent", "No module named 'absent'. Install what it needs."),
        ("raise SystemExit(0)", "cannot be loaded: SystemExit: 0."),
        (SOUND.replace("context): ...", "context): context.options['url']"), "KeyError: 'url'."),
        (SOUND.replace("write", "send").replace('""', "None"), "lacks write() and a string `target`."),
    ],
    ids=["import", "exit", "constructor", "members"],
)
def test_a_faulty_package_is_named_in_one_line(run, logs, install, code, cause):
    ended = run("--once", "--sink=own", logs, variables=install(code))
    (line,) = ended.stderr.splitlines()
    assert (ended.status, "Sink own, from the package acme 2.1," in line, cause in line) == (2, True, True), (
        line
    )


@pytest.mark.parametrize(
    ("method", "cause"),
    [
        ("async def write(self, batches): ...", "write() returned coroutine"),
        ("def write(self, batches): return False", "write() returned bool"),
        ("def write(self, batches): return {'bad': 99}", "write() returned dict"),
        ("def write(self, batches): raise SystemExit(0)", "SystemExit: 0"),
        ("def open(self): return 7", "open() returned int"),
    ],
)
def test_a_sink_that_breaks_the_protocol_moves_no_cursor(run, logs, install, method, cause):
    write(logs / A, log(1, 3))
    arguments = ("--once", "--drain-timeout=0", "--sink=own", logs)
    broken = run(*arguments, variables=install(f"{SOUND.rstrip()}\n    {method}\n"))
    assert (broken.status != 0, cause in broken.logs("sink_failing")[0]["message"]) == (True, True)
    assert run(*arguments, variables=install(SOUND)).logs("summary")[0]["delivered"] == {"own": 3}


def test_a_kind_that_two_packages_claim_is_refused_and_other_kinds_still_work(run, logs, install):
    variables = install(SOUND, kind="csv")
    ended = run("--once", "--sink=csv:out.csv", logs, variables=variables)
    assert (ended.status, "The packages acme 2.1 and tbwatch " in ended.stderr) == (2, True)
    assert run("--once", "--sink=jsonl:out.jsonl", logs, variables=variables).status == 0
