"""Sees what code does to the world outside its process, as far as Python's audit events tell."""

import functools
import os
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_EVENTS = {
    "open", "os.mkdir", "os.remove", "os.rename", "os.system", "socket.connect", "socket.getaddrinfo",
    "socket.sendto", "sqlite3.connect", "subprocess.Popen",
}  # fmt: skip
_seen_by_thread: dict[int, list[str]] = {}


@contextmanager
def effects() -> Iterator[list[str]]:
    """Collects this thread's writes, connections and new processes, except those of imports."""
    _install_hook()
    seen = _seen_by_thread[threading.get_ident()] = []
    try:
        yield seen
    finally:
        del _seen_by_thread[threading.get_ident()]


@functools.cache  # A hook cannot be removed.
def _install_hook() -> None:
    sys.addaudithook(_note)


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or (seen := _seen_by_thread.get(threading.get_ident())) is None:
        return
    if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
        return
    if not any("importlib._bootstrap" in frame.f_code.co_filename for frame, _ in traceback.walk_stack(None)):
        seen.append(f"{event} {arguments[0]!r}")
