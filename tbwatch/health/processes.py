"""Whether the process that a file's name gives is on this machine, and lives."""

import glob
import os
import socket
import stat
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from typing import NamedTuple

from tbwatch.analysis.facts import Origin, origin_of
from tbwatch.model import FileInfo

_SMALL_IDS = 1000  # A container's, which on its host are those of the kernel and the system's services.
_HELD_FOR = 86400.0  # An older file is not worth a search of all open files.
_NOTEBOOKS = ("ipykernel", "colab_kernel", "spyder_kernels", "marimo")


class Process(NamedTuple):
    token: int  # Tells it from a later one with its id.
    pid: int
    started: float
    parent: int


def is_this_host(origin: Origin) -> bool:
    """With no process id after it, the host runs into the name's suffix."""
    host = socket.gethostname()
    return origin.host == host or (origin.pid is None and origin.host.startswith((f"{host}.", f"{host}_")))


def writers_of(files: Iterable[FileInfo], locate: Callable[[str], str]) -> dict[str, Process]:
    """By path, of those whose process lives and fits: containers share a host name, but not their ids."""
    origins = {file: origin for file in files if (origin := origin_of(file.name)).created}
    origins = {file: origin for file, origin in origins.items() if is_this_host(origin)}
    recent = time.time() - _HELD_FOR
    nameless = [file for file, origin in origins.items() if not origin.pid and file.modified > recent]
    places = {file: os.path.realpath(locate(file.path)) for file in nameless}
    holders = _holders(set(places.values())) if places else {}
    writers = {}
    for file, (created, _, pid) in origins.items():
        pids = [pid] if pid else holders.get(places.get(file, ""), [])
        if fitting := [process for each in pids if (process := _if_it_fits(each, created or 0))]:
            writers[file.path] = min(fitting)  # Its workers inherit the file.
    return writers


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


def _if_it_fits(pid: int, created: float) -> Process | None:
    with suppress(OSError):
        if pid != os.getpid() and (process := _look_up(pid)) and process.started <= created + 1.05:
            command = _command(pid)
            is_notebook = any(word in command for word in _NOTEBOOKS)  # Its kernel outlives its training.
            if not is_notebook and (pid >= _SMALL_IDS or _is_python(pid, command)):
                return process
    return None


def _holders(paths: Container[str]) -> dict[str, list[int]]:
    """The processes that have these files open for writing, as tensorboardX does. Only Linux tells."""
    holders = defaultdict(list)
    for link in glob.iglob("/proc/[0-9]*/fd/*"):
        with suppress(OSError):
            if (path := os.readlink(link)) in paths and os.lstat(link).st_mode & stat.S_IWUSR:
                holders[path].append(int(link.split("/")[2]))
    return holders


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
        return Process(int(fields[19]), pid, time.time() - age, int(fields[1]))

    def _command(pid: int) -> str:
        with open(f"/proc/{pid}/cmdline", "rb") as file:
            return os.fsdecode(file.read(4096))

else:
    import psutil

    def _look_up(pid: int) -> Process | None:
        with suppress(psutil.Error):
            if (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
                return Process(round(process.create_time()), pid, process.create_time(), process.ppid())
        return None

    def _command(pid: int) -> str:
        with suppress(psutil.Error):
            return " ".join(psutil.Process(pid).cmdline())
        return ""


def _is_python(pid: int, command: str) -> bool:
    """As every writer is that puts its id in the name. Ray and others give themselves another title."""
    return "python" in command.lower() or "python" in os.path.realpath(f"/proc/{pid}/exe")
