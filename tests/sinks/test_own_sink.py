"""Other people's sinks: the example package as pip installs it, and packages that are faulty."""

import ast
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

import tbwatch
from tests.support import ROOT, hooked_sink
from tests.support.events import A, append, log, record, scalars, write
from tests.support.outputs import query
from tests.support.process import TIMEOUT

EXAMPLE = ROOT / "examples" / "per-run-sink"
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


@pytest.mark.slow
def test_the_example_installs_delivers_and_conforms(run, logs, tmp_path):
    shutil.copytree(EXAMPLE, tmp_path / "package")  # A build litters its directory.
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
    python("-m", "pip", "install", *offline, "--target=site", "./package", cwd=tmp_path)
    installed = {"PYTHONPATH": str(tmp_path / "site")}

    write(logs / "exp" / "1" / A, log(1, 3))
    write(logs / ("long" * 60) / A, log(1, 2))
    for state in ("first", "lost"):
        ended = run("--once", "--sink=per-run:out", f"--state={state}", logs, variables=installed)
        assert (ended.status, ended.logs("points_refused")[0]["reason"]) == (3, "run_too_long")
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


class Hooked:
    """The plugin that has every optional member, and what it has left in the test's directory."""

    def __init__(self, directory, variables):
        self.directory, self.variables, self.file = directory, variables, directory / "store.json"

    def sink(self, **options):
        keys = "".join(f"{key} = {value}\n" for key, value in options.items())
        (self.directory / "own.toml").write_text(f'[[sink]]\nkind = "own"\n{keys}')
        return "--config=own.toml"

    def store(self):
        return json.loads(self.file.read_text()) if self.file.exists() else {"points": {}}

    def steps(self):
        return sorted(map(int, self.store()["points"]))

    def tries(self):
        tries = self.directory / "tries"
        return [*map(int, tries.read_text().split())] if tries.exists() else []


@pytest.fixture
def hooked(install, tmp_path):
    return Hooked(tmp_path, install(Path(hooked_sink.__file__).read_text()))


def test_the_hooked_plugin_imports_only_public_names():
    nodes = ast.walk(ast.parse(Path(hooked_sink.__file__).read_text()))
    (ours,) = (node for node in nodes if isinstance(node, ast.ImportFrom) and "tbwatch" in node.module)
    assert (ours.module, {name.name for name in ours.names} - {*tbwatch.__all__}) == ("tbwatch", set())


def test_a_plugin_limits_its_writes_and_has_one_that_is_too_large_halved(run, logs, hooked):
    write(logs / A, log(1, 20))
    assert run("--once", hooked.sink(limit=3), logs, variables=hooked.variables).status == 0
    assert (hooked.tries()[:3], hooked.steps()) == ([8, 4, 2], [*range(1, 21)])
    assert sum(size for size in hooked.tries() if size <= 3) == 20


def test_a_plugin_gets_the_pause_that_it_asks_for(run, logs, hooked):
    write(logs / A, log(1, 3))
    ended = run("--once", "--drain-timeout=500ms", hooked.sink(pause=3600), logs, variables=hooked.variables)
    assert (ended.status, hooked.tries()) == (1, [3])
    assert "it is busy" in ended.stderr


def test_a_plugin_gets_its_shard_hyperparameters_and_the_host_of_a_source(run, logs, hooked):
    content = HParamsPluginData(session_start_info={"hparams": {"lr": {"number_value": 0.5}}})
    metadata = {"plugin_data": {"plugin_name": "hparams", "content": content.SerializeToString()}}
    start = {"tag": "_hparams_/session_start_info", "metadata": metadata}
    write(logs / "a" / A, log(1, 1) + record(summary={"value": [start]}))
    assert run("--once", "--shard=0/1", hooked.sink(), logs, variables=hooked.variables).status == 0
    store = hooked.store()
    assert (store["shard"], store["hparams"]) == ([0, 1], {"a": {"lr": 0.5}})
    assert store["points"]["1"].endswith(f":{logs}")


@pytest.mark.slow
def test_a_plugin_that_writes_rarely_gets_its_points_together(daemon, logs, hooked):
    write(logs / A, log(1, 2))
    watcher = daemon(hooked.sink(write_every=3600), logs, variables=hooked.variables)
    watcher.until_scanned()
    append(logs / A, scalars(3, 4))
    watcher.until_scanned()
    assert hooked.tries() == []
    assert (watcher.stop().status, hooked.tries()) == (0, [4])


@pytest.mark.slow
def test_an_idle_plugin_has_metrics_and_its_new_store_is_filled(daemon, logs, hooked):
    write(logs / A, log(1, 3))
    watcher = daemon(hooked.sink(), logs, variables=hooked.variables)
    watcher.until(lambda: hooked.steps() == [1, 2, 3])
    assert watcher.metric("acme_answer") == 42
    hooked.file.unlink()
    watcher.until(lambda: hooked.steps() == [1, 2, 3])
    assert len(watcher.logs("store_changed")) == 1


@pytest.mark.slow
def test_a_plugins_store_that_went_back_is_filled_again(run, logs, hooked):
    def once():
        return run("--once", hooked.sink(), logs, variables=hooked.variables)

    write(logs / A, log(1, 2))
    once()
    backup = hooked.file.read_bytes()
    append(logs / A, scalars(3, 4))
    once()
    hooked.file.write_bytes(backup)
    assert (len(once().logs("store_went_back")), hooked.steps()) == (1, [1, 2, 3, 4])
