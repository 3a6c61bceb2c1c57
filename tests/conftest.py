import functools
import gc
import importlib
import os
import shutil
import subprocess
from contextlib import ExitStack, closing

import pytest
from hypothesis import HealthCheck, settings

from tests.support import faults, tiers
from tests.support.api import Api
from tests.support.buckets import fakes, places, servers
from tests.support.forks import Forks
from tests.support.hook import Hook
from tests.support.jobs import idle_process
from tests.support.postgresql import Postgresql, find_programs
from tests.support.process import Tbwatch
from tests.support.tiers import need

pytest.register_assert_rewrite("tests.support.curve_checks")
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

DECODERS = {"compiled": "tbwatch.events.decode._core", "python": "tbwatch.events.decode.reference"}
# The GCS emulator has no paging and Azurite no directories, so both have a small server of our own too.
SCHEMES = {
    "minio": "s3",
    "gcs-emulator": "gs",
    "gcs-fake": "gs",
    "oss-fake": "oss",
    "azurite": "az",
    "lake-fake": "az",
}


def pytest_addoption(parser):
    parser.addoption("--no-fork", action="store_true", help="start every tbwatch in a new interpreter")


def pytest_configure(config):
    config.pluginmanager.register(tiers)
    config.addinivalue_line("markers", "no_fork: starts every tbwatch in a new interpreter")


def pytest_collection_finish():
    """The imports stay to the end, and the tests make many rows and few cycles."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(params=DECODERS)
def decoder(request, monkeypatch):
    monkeypatch.setenv("TBWATCH_DECODER", request.param)
    return importlib.import_module(DECODERS[request.param])


@pytest.fixture
def logs(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs"


@pytest.fixture(scope="session")
def forks():
    with closing(Forks()) as forks:
        yield forks


@pytest.fixture
def launch(tmp_path, request, forks):
    """Starts tbwatch in the test's directory, and kills what is left at the end."""
    env = faults.install(tmp_path)
    if "decoder" in request.fixturenames:
        env["TBWATCH_DECODER"] = request.getfixturevalue("decoder").NAME
    never_fork = request.config.getoption("no_fork") or request.node.get_closest_marker("no_fork")
    started = []

    def may_hide_a_module():
        """A test's own file cannot stand in for what a fork has imported already."""
        files = [*tmp_path.glob("*.py"), *tmp_path.glob("*/__init__.py"), *tmp_path.glob("plugins/**/*.py")]
        return any(file.name != "faults.py" for file in files)

    def launch(*arguments, variables=None, prefix=()):
        variables = variables or {}
        can_fork = not (never_fork or prefix or may_hide_a_module()) and forks.can_honour(variables)
        started.append(Tbwatch(arguments, tmp_path, env | variables, prefix, forks if can_fork else None))
        return started[-1]

    yield launch
    for tbwatch in started:
        with tbwatch.process:
            tbwatch.process.kill()


@pytest.fixture
def run(launch):
    return lambda *arguments, **keywords: launch(*arguments, **keywords).wait()


@pytest.fixture
def daemon(launch):
    def daemon(*arguments, **keywords):
        tbwatch = launch(
            "--listen", "127.0.0.1:0", "--interval", "10ms", "--rescan", "30ms", *arguments, **keywords
        )
        tbwatch.until_logged("ready")
        return tbwatch

    return daemon


@pytest.fixture
def unprivileged():
    """A prefix under which file permissions hold, also for root."""
    if os.geteuid():
        return ()
    return (need(shutil.which("setpriv"), "setpriv"), "--bounding-set=-dac_override,-dac_read_search")


@pytest.fixture
def shared(tmp_path):
    """A directory that other machines may share. A FUSE mount stands in for one."""
    bindfs, mounted = need(shutil.which("bindfs"), "bindfs"), tmp_path / "home dir"
    for directory in (mounted, tmp_path / "behind"):
        directory.mkdir()
    if subprocess.run([bindfs, "--no-allow-other", tmp_path / "behind", mounted]).returncode:
        pytest.skip("needs the right to mount with FUSE")
    yield mounted
    subprocess.run(["fusermount", "-uz", mounted], check=True)


@pytest.fixture(scope="session")
def server_of(tmp_path_factory):
    """Starts each kind of bucket's server when it is first needed."""

    def program(name):
        return need(shutil.which(name), f"{name}; run `make services`")

    starters = {
        "minio": lambda: servers.Minio(program("minio"), tmp_path_factory.mktemp("minio")),
        "gcs-emulator": lambda: servers.GcsEmulator(program("gcp-storage-emulator")),
        "gcs-fake": fakes.FakeGcs,
        "oss-fake": fakes.FakeOss,
        "azurite": lambda: servers.Azurite(program("azurite-blob")),
        "lake-fake": fakes.FakeDataLake,
    }
    with ExitStack() as running:
        yield functools.cache(lambda kind: running.enter_context(closing(starters[kind]())))


@pytest.fixture
def make_bucket(server_of, monkeypatch):
    """A new bucket. This process, and each tbwatch that it starts, has the variables to reach it."""

    def make(kind):
        bucket = places.Bucket(SCHEMES[kind], server_of(kind))
        proxies.callback(bucket.proxy.close)
        for name, value in bucket.variables.items():
            monkeypatch.setenv(name, value)
        return bucket

    with ExitStack() as proxies:
        yield make


@pytest.fixture(params=["minio", "gcs-fake", "oss-fake", "azurite"])
def bucket(request, make_bucket):
    """One for each cloud's client."""
    return make_bucket(request.param)


@pytest.fixture(params=["disk", "fsspec", *SCHEMES])
def place(request, make_bucket, tmp_path):
    if request.param in SCHEMES:
        return make_bucket(request.param)
    return places.Disk(tmp_path / "storage", "local://" if request.param == "fsspec" else "")


@pytest.fixture(scope="session")
def postgresql():
    with closing(Postgresql(need(find_programs(), "PostgreSQL"))) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    """An empty one of each kind, as --db takes it."""
    if request.param == "sqlite":
        return str(tmp_path / "store.db")
    return request.getfixturevalue("postgresql").make_database()


@pytest.fixture
def serve(launch):
    """Starts `tbwatch serve`, and returns a client of it."""

    def serve(*arguments, port=0, **keywords):
        tbwatch = launch("serve", "--listen", f"127.0.0.1:{port}", *arguments, **keywords)
        return Api(tbwatch.url(""), tbwatch=tbwatch)

    return serve


@pytest.fixture
def hook():
    with closing(Hook()) as hook:
        yield hook


@pytest.fixture
def trainer():
    with ExitStack() as running:
        yield lambda *arguments, **keywords: running.enter_context(idle_process(*arguments, **keywords))
