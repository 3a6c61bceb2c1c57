"""Runs jobs through a Dask scheduler, which gives those of a lost worker to another."""

import json
import logging
import pickle
import time
import uuid
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any

import distributed
import structlog

from tbwatch.app.dask.job import DaskJob, JobResult
from tbwatch.common.background import in_background
from tbwatch.errors import ConfigError, Failure, explain
from tbwatch.version import __version__

log = structlog.get_logger()

_TICK = 0.1
_CONNECT_WITHIN = 10
_LOOK_FOR_WORKERS = 5.0
_RETRIES = 2
_AHEAD_PER_SLOT = 3
_SAID_BY_THE_DRIVER = ("undelivered", "points_refused")


class Cluster:
    def __init__(self, address: str, patience: float, should_stop: Callable[[], bool]) -> None:
        logging.disable()  # Dask's faults come to us as exceptions. Our own logs do not go through `logging`.
        warnings.filterwarnings("ignore", module="distributed")
        self._address = address
        self._said: set[tuple[str, str]] = set()
        self._patience = max(patience, 1)
        self._should_stop = should_stop
        timeout = min(self._patience, _CONNECT_WITHIN)
        try:
            self._client = distributed.Client(address, timeout=timeout, set_as_default=False)
        except (ValueError, TypeError) as error:  # TLS without certificates, say.
            raise ConfigError(f"--dask: {explain(error)} Check Dask's own configuration.") from None
        except (OSError, RuntimeError):
            raise Failure(
                f"No Dask scheduler answers at {address}. Check that it runs, and that this is its own port "
                "(usually 8786) and not its dashboard's."
            ) from None

    def slots(self) -> int:
        """Asking also shows that the scheduler still answers."""
        asking, deadline = in_background(self._client.nthreads), time.monotonic() + self._patience
        while wait([asking], _TICK).not_done and time.monotonic() < deadline:
            if self._should_stop():
                return 0
        if not asking.done() or asking.exception():
            raise self._lost()
        return int(sum(asking.result().values()))

    def run(self, jobs: Iterator[DaskJob]) -> Iterator[tuple[DaskJob, JobResult]]:
        """In the order in which they end. A job is taken only shortly before there is room for it."""
        ended: SimpleQueue[tuple[DaskJob, Any, Future[Any]]] = SimpleQueue()
        under_way, slots, look_at = set[Any](), 1, 0.0
        while not self._should_stop():
            if time.monotonic() >= look_at:
                had_workers, slots, look_at = slots, self.slots(), time.monotonic() + _LOOK_FOR_WORKERS
                if had_workers and not (slots or self._should_stop()):
                    log.warning("no_workers", message=f"{self._address} has no workers. Waiting for some.")
            for job in islice(jobs, max(_AHEAD_PER_SLOT * max(slots, 1) - len(under_way), 0)):
                under_way.add(self._submit(job, ended.put))
            if not under_way:
                return
            with suppress(Empty):
                job, future, result = ended.get(timeout=_TICK)
                under_way.remove(future)
                yield job, self._job_result(future, result)

    def close(self) -> None:
        """Jobs that have not begun are dropped."""
        with suppress(OSError):
            self._client.close(timeout=2)

    def _submit(self, job: DaskJob, on_end: Callable[[tuple[DaskJob, Any, Future[Any]]], None]) -> Any:
        try:
            future = self._client.submit(_launcher(job), key=f"tbwatch-{uuid.uuid4().hex}", retries=_RETRIES)
        except RuntimeError:  # The client has given up.
            raise self._lost() from None
        in_background(future.result).add_done_callback(lambda result: on_end((job, future, result)))
        return future

    def _job_result(self, future: Any, result: Future[tuple[int, bytes, bytes]]) -> JobResult:
        if future.cancelled():
            raise self._lost()
        try:
            status, output, errors = result.result()
        except Exception as error:  # Whatever a worker raised, as Dask hands it on.
            raise Failure(
                f"A job failed on the Dask workers each time that it was tried ({type(error).__name__}). See "
                "their logs, and check their memory and that their Python is this one's version. "
                "Then start again: tbwatch resumes."
            ) from None
        lines = errors.decode(errors="replace").splitlines()
        for line in lines:
            self._relay(line)
        if status:
            cause = lines[-1] if lines else f"it ended with status {status}."
            if "No module named 'tbwatch" in cause:
                cause = f"it has no tbwatch {__version__}. Install that on every worker."
            raise Failure(f"A Dask worker cannot do its part: {cause}")
        outcome: JobResult = pickle.loads(output)
        return outcome

    def _relay(self, line: str) -> None:
        """A job's log line becomes ours. What many jobs say alike is said once."""
        with suppress(ValueError, KeyError, TypeError, AttributeError):  # A library's line, not one of ours.
            fields = json.loads(line)
            event, level, _ = fields.pop("event"), fields.pop("level"), fields.pop("timestamp")
            if event not in _SAID_BY_THE_DRIVER and (event, repr(fields)) not in self._said:
                self._said.add((event, repr(fields)))
                getattr(log, level)(event, **fields)

    def _lost(self) -> Failure:
        return Failure(
            f"The Dask scheduler at {self._address} is gone. Start again when it is back: tbwatch resumes."
        )


def _launcher(job: DaskJob) -> Callable[[], tuple[int, bytes, bytes]]:
    """Sent by value, so the scheduler needs no tbwatch, and a worker without it can say so."""
    arguments, payload = ["-P", "-m", "tbwatch.app.dask.task", __version__], pickle.dumps(job)

    def launch() -> tuple[int, bytes, bytes]:
        import subprocess
        import sys

        ended = subprocess.run([sys.executable, *arguments], input=payload, capture_output=True)
        if ended.returncode < 0:  # Killed, so worth another try.
            ended.check_returncode()
        return ended.returncode, ended.stdout, ended.stderr

    return launch
