"""The process of `tbwatch exec` itself. No fault of the watcher can reach the command through it."""

import os
import select
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from tbwatch.common.text import printable
from tbwatch.errors import Exit

_READY_WITHIN = 15.0
_TIME_TO_STOP = 10.0  # For the watcher, beyond its drain.
# Faults of this process, and job control, which goes to the whole group.
_OUR_OWN = "KILL SEGV BUS FPE ILL TRAP SYS PIPE XFSZ STOP TSTP TTIN TTOU CONT"
_NOT_FOUND, _NOT_RUNNABLE = 127, 126  # As in a shell.


class Line:
    """Between the supervisor and the watcher: a byte one way, and the other a pid, a signal and a status."""

    def __init__(self) -> None:
        self.began, self.supervisor = time.time(), os.getpid()
        self._hear_ready, self._say_ready = os.pipe()
        self._hear_numbers, self._say_numbers = os.pipe()

    def take_end(self, *, is_watcher: bool) -> None:
        ends = (self._hear_ready, self._say_numbers), (self._say_ready, self._hear_numbers)
        for descriptor in ends[not is_watcher]:
            os.close(descriptor)

    def say_ready(self) -> None:
        """The settings are right."""
        with suppress(OSError):
            os.write(self._say_ready, b"\n")

    def has_watcher_ended(self) -> bool:
        """Waits for its first word."""
        has_spoken = bool(select.select([self._hear_ready], [], [], _READY_WITHIN)[0])
        return has_spoken and not os.read(self._hear_ready, 1)

    def say(self, number: int) -> None:
        with suppress(OSError):
            os.write(self._say_numbers, b"%d\n" % number)

    def numbers(self) -> Iterator[int]:
        """They end early if the supervisor is killed."""
        with open(self._hear_numbers, "rb", buffering=0) as lines:
            yield from map(int, lines)


def supervise(command: Sequence[str], watch: Callable[[Line], int], drain_timeout: float) -> int:
    """`watch` runs in a process of its own. Returns the command's status, or 128 plus its signal."""
    passed_on = {*signal.valid_signals()} - {getattr(signal, f"SIG{name}") for name in _OUR_OWN.split()}
    signal.signal(signal.SIGCHLD, lambda *_: None)
    # The watcher keeps them blocked: Slurm and systemd signal every process, and it must see the end.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited := {*passed_on, signal.SIGCHLD})
    line = Line()
    watcher = _fork(watch, line)
    if watcher and line.has_watcher_ended():
        if os.waitstatus_to_exitcode(os.waitpid(watcher, 0)[1]) == Exit.USAGE:
            return Exit.USAGE
        watcher = _go_on_unwatched()
    if signal.SIGINT in signal.sigpending():  # The terminal will not send it again.
        return 128 + signal.SIGINT
    try:
        restored = (signal.SIGPIPE, signal.SIGXFSZ)  # Python ignores them.
        pid = os.posix_spawnp(command[0], list(command), os.environ, setsigmask=mask, setsigdef=restored)
    except (OSError, ValueError) as error:
        _say(f"Cannot run '{command[0]}': {getattr(error, 'strerror', error)}. Check the command after --.")
        pid, status = 0, _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_RUNNABLE
    line.say(pid)
    stopped_by = 0
    while pid:
        number, is_from_terminal = _next_signal(awaited)
        if number != signal.SIGCHLD and not is_from_terminal:
            with suppress(OSError):
                os.kill(pid, number)
        stopped_by = number if number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM) else stopped_by
        ended = _reap()
        watcher = _go_on_unwatched() if watcher in ended else watcher
        pid, status = (0, ended[pid]) if pid in ended else (pid, 0)
    line.say(stopped_by)
    line.say(status)
    if watcher:
        _await_drain(watcher, drain_timeout + _TIME_TO_STOP, awaited)
    return status if status >= 0 else 128 - status


def _fork(watch: Callable[[Line], int], line: Line) -> int:
    try:
        pid = os.fork()
    except OSError:
        return _go_on_unwatched()
    line.take_end(is_watcher=not pid)
    if pid:
        return pid
    status: int = Exit.INCOMPLETE
    try:
        os.setsid()  # So that it outlives a `kill -9` of the group, and can tell of that.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        status = watch(line)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(status)


def _next_signal(awaited: set[signal.Signals]) -> tuple[int, bool]:
    """And whether the terminal has sent it to the command too. To many, a second Ctrl-C means "at once"."""
    if sys.platform == "linux":
        number, is_from_kernel = (info := signal.sigwaitinfo(awaited)).si_signo, info.si_code > 0
    else:
        number, is_from_kernel = signal.sigwait(awaited), os.isatty(0)
    return number, is_from_kernel and number in (signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH)


def _reap() -> dict[int, int]:
    """The children that have ended, with their statuses. As PID 1 it has every orphan."""
    ended = {}
    with suppress(ChildProcessError):
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            ended[child[0]] = os.waitstatus_to_exitcode(child[1])
    return ended


def _await_drain(watcher: int, seconds: float, awaited: set[signal.Signals]) -> None:
    """Ctrl-C cuts it short, but not one that was meant for the command."""
    began = time.monotonic()
    signal.setitimer(signal.ITIMER_REAL, seconds)
    while watcher not in _reap():
        number, _ = _next_signal(awaited)
        if number == signal.SIGALRM or (number == signal.SIGINT and time.monotonic() > began + 1):
            os.kill(watcher, signal.SIGKILL)
            _say("The watcher was stopped before it had ended. The next start delivers what it missed.")
            return


def _go_on_unwatched() -> int:
    _say("The watcher has stopped. The command goes on, and nobody will be told how it ends.")
    return 0


def _say(message: str) -> None:
    with suppress(OSError):
        print(f"tbwatch: {printable(message)}", file=sys.stderr, flush=True)
