"""The container image, run the way a runtime would: by its own config, as PID 1, on a read-only root."""

import os
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.api import Api
from tests.support.events import A, append, log, scalars, write
from tests.support.image import output, shared_image
from tests.support.kubernetes import MANIFESTS, objects
from tests.support.machine import child_of
from tests.support.outputs import DATA, expected_rows, points, sqlite_rows
from tests.support.process import Tbwatch

pytestmark = pytest.mark.deploy

# The log directory is at /mnt, and the volume at the working directory.
MOUNT = """
root=$1 logs=$2 volume=$3 workdir=$4; shift 4
mount -o bind,ro "$root" "$root"
mount -o bind,ro "$logs" "$root/mnt"
mount -o bind "$volume" "$root$workdir"
mount -t proc proc "$root/proc"
mount -t tmpfs -o mode=755 dev "$root/dev"
cp -a /dev/null /dev/urandom "$root/dev/"
exec "$@"
"""


class Container(Tbwatch):
    def __init__(self, image, logs, volume, arguments, user):
        config = image.config
        uid, gid = (user or config["User"]).split(":")
        command = [
            "unshare", "--pid", "--mount", "--kill-child",
            "sh", "-ec", MOUNT, "sh", image.root, logs, volume, config["WorkingDir"],
            "chroot", image.root, "setpriv", f"--reuid={uid}", f"--regid={gid}", "--clear-groups",
            "--no-new-privs", "--bounding-set=-all", "--pdeathsig=KILL",
            "env", "-i", "-C", config["WorkingDir"], *config["Env"], *config["Entrypoint"], *arguments,
        ]  # fmt: skip
        self._stderr = volume.with_name("stderr")
        with open(self._stderr, "wb") as stderr:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=stderr
            )

    def stop(self, number=signal.SIGTERM):
        pid = child_of(self.process)
        assert f"NSpid:\t{pid}\t1\n" in Path(f"/proc/{pid}/status").read_text()
        os.kill(pid, number)
        return self.wait()


@pytest.fixture
def image(pytestconfig):
    return shared_image(pytestconfig)


@pytest.fixture
def volume(image, tmp_path):
    """Like a new Docker volume, a copy of the image's directory with its owner and mode."""
    output("cp", "-a", image.root / "var/lib/tbwatch", tmp_path / "volume")
    return tmp_path / "volume"


@pytest.fixture
def start(image, logs, volume):
    def start(*arguments, logs=logs, user=None):
        container = Container(image, logs, volume, arguments, user)
        running.enter_context(container.process)
        running.callback(container.process.kill)
        return container

    with ExitStack() as running:
        yield start


def test_the_user_is_numeric_and_owns_the_working_directory(image, volume):
    assert image.config["User"] == "65532:65532"
    assert image.config["Entrypoint"] == ["tbwatch"]
    assert image.config["WorkingDir"] == "/var/lib/tbwatch"
    assert (volume.stat().st_uid, volume.stat().st_gid) == (65532, 65532)
    assert list(volume.iterdir()) == []


def test_the_decoder_is_compiled_and_no_compiler_is_left(image, start):
    assert "decoder: compiled" in start("--version").wait().stdout
    programs = {path.name for path in (image.root / "usr/bin").iterdir()}
    assert programs.isdisjoint({"as", "cc", "clang", "gcc", "ld"})
    assert not (image.root / "src").exists()
    assert not list(image.root.glob("opt/tbwatch/lib/*/site-packages/Cython"))


def test_one_pass_forwards_every_writers_points(start, volume):
    assert start("--once", "/mnt", logs=DATA / "writers").wait().status == 3  # One record is invalid.
    expected = expected_rows(DATA / "writers.expected.jsonl.gz")
    assert points(sqlite_rows(volume / "tbwatch.db")) == points(expected)


@pytest.mark.parametrize("user", [None, "1234:5678"])
def test_as_pid_1_it_drains_on_sigterm_and_keeps_its_place_in_the_volume(start, logs, volume, user):
    write(logs / A, log(1, 3))
    watcher = start("--listen=127.0.0.1:0", "/mnt", user=user)
    watcher.until(lambda: watcher.metric("tbwatch_points_delivered_total", sink="sqlite") == 3)
    append(logs / A, scalars(4, 6))
    assert watcher.stop().status == 0
    assert watcher.problems() == []
    assert start("--once", "/mnt", user=user).wait().logs("summary")[0]["delivered"] == {"sqlite": 0}
    assert sorted(row["step"] for row in sqlite_rows(volume / "tbwatch.db")) == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("user", ["1000:1000", "0:0"])
def test_as_the_pods_user_it_reads_private_logs_and_passes_the_sidecars_probe(start, logs, volume, user):
    write(logs / "run" / A, log(1, 3))
    output("chown", "-R", user, logs)
    output("chmod", "-R", "go=", logs)
    output("install", "-d", "-o0", "-g0", "-m777", volume)  # An emptyDir.
    sidecar = start("--listen=127.0.0.1:0", "--state=/var/lib/tbwatch/state", "--name=a", "/mnt", user=user)
    port = sidecar.until_logged("ready")["listen"].rpartition(":")[2]
    [job] = objects((MANIFESTS / "job.yaml").read_text())
    probe = job["spec"]["template"]["spec"]["initContainers"][0]["startupProbe"]["exec"]["command"]
    inside = ["nsenter", f"--target={child_of(sidecar.process)}", "--mount", "--root"]
    output(*inside, *(word.replace("9606", port) for word in probe))
    assert (sidecar.stop().status, sidecar.problems()) == (0, [])
    assert len(sqlite_rows(volume / "tbwatch.db")) == 3


def test_it_serves_what_it_stored(start, logs):
    write(logs / "vision" / A, log(1, 3))
    assert start("--once", "/mnt").wait().status == 0
    server = start("serve", "--listen=127.0.0.1:0")
    api = Api(server.url(""))
    assert [run["run"] for run in api.get("runs")["runs"]] == ["vision"]
    assert api.request("GET", "/").status == 200
    assert server.stop().status == 0
