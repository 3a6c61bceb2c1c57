"""A real systemd, booted in namespaces of its own. Its only network is its own loopback."""

import json
import subprocess
import tempfile
from pathlib import Path

from tests.support import ROOT
from tests.support.image import output
from tests.support.process import TIMEOUT, wait_until

_BOOT = Path(__file__).with_name("boot.sh")
_NAMESPACES = ("--pid", "--mount", "--net", "--ipc", "--uts", "--cgroup")
_VARIABLES = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}


def own_cgroup():
    """This process's directory in the unified hierarchy, if that is mounted."""
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    own = Path("/proc/self/cgroup").read_text().partition("0::/")[2].strip()
    return next((Path(mount[1], own) for mount in mounts if mount[2] == "cgroup2"), None)


def child_of(process):
    """The PID 1 that an `unshare --fork` started."""
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
    return int(wait_until(lambda: process.poll() is not None or children.read_text()))


class Machine:
    def __init__(self, image, scratch):
        scratch.mkdir()
        self._cgroup = Path(tempfile.mkdtemp(prefix="tbwatch-test-", dir=own_cgroup()))
        join = ("sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', self._cgroup)
        self._process = subprocess.Popen(
            [*join, "unshare", *_NAMESPACES, "--kill-child", _BOOT, image.root, scratch, ROOT],
            stdin=subprocess.DEVNULL,
        )

    def await_boot(self):
        self._pid = child_of(self._process)

        def is_listening():
            assert self._process.poll() is None, "systemd did not boot"
            is_systemd = Path(f"/proc/{self._pid}/comm").read_text() == "systemd\n"
            return is_systemd and self.path("/run/systemd/private").exists()

        wait_until(is_listening)
        self.sh("systemctl is-system-running --wait")

    def close(self):
        self._process.kill()
        self._process.wait(TIMEOUT)
        wait_until(lambda: "populated 0" in (self._cgroup / "cgroup.events").read_text())
        for events in sorted(self._cgroup.rglob("cgroup.events"), key=lambda path: -len(path.parts)):
            events.parent.rmdir()

    def path(self, path):
        """For reading and writing its files from outside."""
        return Path(f"/proc/{self._pid}/root{path}")

    def command(self, *words):
        return ["nsenter", f"--target={self._pid}", *_NAMESPACES, *words]

    def sh(self, script):
        """Runs as root, in a clone."""
        return output(*self.command("sh", "-ec", f"cd /root/tbwatch\n{script}"), env=_VARIABLES)

    def python(self, code, *arguments):
        return output(*self.command("/opt/tbwatch/bin/python", "-c", code, *arguments), env=_VARIABLES)

    def show(self, unit, name):
        return self.sh(f"systemctl show --value --property={name} {unit}")

    def journal(self, unit):
        """Pairs of priority and message, the unit's own and systemd's about it."""
        lines = self.sh(f"journalctl --sync; journalctl --quiet --all --output=json --unit={unit}")
        return [(int(entry["PRIORITY"]), entry["MESSAGE"]) for entry in map(json.loads, lines.splitlines())]

    def until_logged(self, unit, start):
        return wait_until(lambda: [entry for entry in self.journal(unit) if entry[1].startswith(start)])[0]
