"""The watcher of `tbwatch exec`: a daemon that lasts as long as the command."""

import os
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import count

import structlog

from tbwatch.app.daemon import must_start_again, watch
from tbwatch.app.supervisor import Line
from tbwatch.app.threads import Threads
from tbwatch.app.watcher import Watcher, refuse_wrong_settings
from tbwatch.config.settings import Settings
from tbwatch.errors import StateError, StateLocked
from tbwatch.health import processes
from tbwatch.health.keeping import Command
from tbwatch.status.stored import is_locked

log = structlog.get_logger()


def watch_beside(settings: Settings, line: Line) -> int:
    refuse_wrong_settings(settings)
    line.say_ready()
    command, is_over, threads = Command(line.began, line.supervisor), threading.Event(), Threads()

    def listen() -> None:
        numbers = line.numbers()
        command.pid = next(numbers, None)
        command.signal = next(numbers, 0)
        command.exit_status = next(numbers, None)
        while command.pid and command.exit_status is None and processes.exists(command.pid):
            time.sleep(0.5)  # The supervisor was killed, and the command has outlived it.
        is_over.set()
        threads.interrupt()

    threading.Thread(target=listen, daemon=True).start()
    with ExitStack() as resources:
        while True:
            watcher = _with_free_state(settings, threads, command, resources)
            result = watch(watcher)
            if not must_start_again(watcher):
                return result.exit
            threads = Threads()
            if is_over.is_set():
                threads.interrupt()


def _with_free_state(settings: Settings, threads: Threads, command: Command, resources: ExitStack) -> Watcher:
    """Jobs that run at once each take a state of their own, and leave it to a later one."""
    try:
        for number in count(1):
            state = os.path.join(settings.state, f"exec-{number}") if number > 1 else settings.state
            with suppress(StateLocked):
                if not is_locked(state):
                    return Watcher(replace(settings, state=state), threads, command=command)
    except StateError as error:
        log.error("state_failing", message=f"{error} This job gets a state that is deleted at its end.")
    state = resources.enter_context(
        tempfile.TemporaryDirectory(prefix="tbwatch-", ignore_cleanup_errors=True)
    )
    return Watcher(replace(settings, state=state), threads, command=command)
