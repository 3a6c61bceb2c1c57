"""Whether the process that a file's name gives is on this machine, and lives."""

import glob
import os
import socket
import sys
import time
from contextlib import suppress
from typing import NamedTuple

from tbwatch.analysis.facts import Origin

_SMALL_IDS = 1000  # A container's, which on its host are those of the kernel and the system's services.
_NOTEBOOKS = ("ipykernel", "colab_kernel", "spyder_kernels", "marimo")


class Process(NamedTuple):
    token: int  # Tells it from a later one with its id.
    started: float
    parent: int


def is_this_host(origin: Origin) -> bool:
    """With no process id after it, the host runs into the name's suffix."""
    host = socket.gethostname()
    return origin.host == host or (origin.pid is None and origin.host.startswith((f"{host}.", f"{host}_")))


def writer_of(origin: Origin) -> Process | None:
    """None unless it lives and fits the file: containers share a host name, but not their ids."""
    if not (origin.pid and origin.created and is_this_host(origin)) or origin.pid == os.getpid():
        return None
    with suppress(OSError):
        if (process := _look_up(origin.pid)) and process.started <= origin.created + 1.05:
            command = _command(origin.pid)
            is_notebook = any(word in command for word in _NOTEBOOKS)  # Its kernel outlives its training.
            if not is_notebook and (origin.pid >= _SMALL_IDS or _is_python(origin.pid, command)):
                return process
    return None


def lives(pid: int, token: int) -> bool:
    try:
        process = _look_up(pid)
    except OSError:  # Such as too many open files, which is no death.
        return True
    return process is not None and process.token == token


def exists(pid: int) -> bool:
    return descends_from(pid, 0) is not None


def descends_from(pid: int, ancestor: int) -> bool | None:
    """None if there is no such process."""
    with suppress(OSError):
        if process := _look_up(pid):
            while process and process.parent != ancestor:
                process = _look_up(process.parent) if process.parent else None
            return process is not None
    return None


def holder_of(path: str) -> int | None:
    """A process that has the file open, as tensorboardX does. Only Linux tells."""
    real_path = os.path.realpath(path)
    for link in glob.iglob("/proc/[0-9]*/fd/*"):
        with suppress(OSError):
            if os.readlink(link) == real_path and (pid := int(link.split("/")[2])) != os.getpid():
                return pid
    return None


if sys.platform == "linux":  # psutil would add 5 MB to each sidecar.

    def _look_up(pid: int) -> Process | None:
        try:
            with open(f"/proc/{pid}/stat", "rb") as file:
                fields = file.read().rpartition(b")")[2].split()
        except (FileNotFoundError, ProcessLookupError):
            return None
        if not fields or fields[0] in (b"Z", b"X") or fields[35] == b"-1":  # The last is a thread.
            return None
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - int(fields[19]) / os.sysconf("SC_CLK_TCK")
        return Process(int(fields[19]), time.time() - age, int(fields[1]))

    def _command(pid: int) -> str:
        with open(f"/proc/{pid}/cmdline", "rb") as file:
            return os.fsdecode(file.read(4096))

else:
    import psutil

    def _look_up(pid: int) -> Process | None:
        with suppress(psutil.Error):
            if (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
                return Process(round(process.create_time()), process.create_time(), process.ppid())
        return None

    def _command(pid: int) -> str:
        with suppress(psutil.Error):
            return " ".join(psutil.Process(pid).cmdline())
        return ""


def _is_python(pid: int, command: str) -> bool:
    """As every writer is that puts its id in the name. Ray and others give themselves another title."""
    return "python" in command.lower() or "python" in os.path.realpath(f"/proc/{pid}/exe")
