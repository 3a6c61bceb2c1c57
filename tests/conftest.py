import importlib
import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

from tests.support import faults
from tests.support.process import Tbwatch

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

DECODERS = {"compiled": "tbwatch.decode._core", "python": "tbwatch.decode.reference"}


def need(found, what):
    """Skip for want of a program, except in CI, which installs them all."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return found


@pytest.fixture(params=DECODERS)
def decoder(request, monkeypatch):
    monkeypatch.setenv("TBWATCH_DECODER", request.param)
    return importlib.import_module(DECODERS[request.param])


@pytest.fixture
def logs(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs"


@pytest.fixture
def launch(tmp_path, request):
    """Starts tbwatch in the test's directory, and kills what is left at the end."""
    env = faults.install(tmp_path)
    if "decoder" in request.fixturenames:
        env["TBWATCH_DECODER"] = request.getfixturevalue("decoder").NAME
    started = []

    def launch(*arguments, variables=None, **keywords):
        started.append(Tbwatch(arguments, tmp_path, env | (variables or {}), **keywords))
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
