"""One source's pool of readers, local or remote alike. A read that hangs holds up no other source."""

import threading
from contextlib import suppress

from tbwatch.common.background import Spawn
from tbwatch.common.pulse import Pulse
from tbwatch.deliver.errand import Errand, Reading, tail_of
from tbwatch.deliver.scheduler import Peek, Scheduler
from tbwatch.scan.scanner import Scanner

_SPARE_FOR = 30.0  # How long a reader other than the first stays with nothing to do.


class Readers:
    """`run` is the first reader. Others are spawned while all are busy, up to the storage's number."""

    def __init__(self, scanner: Scanner, scheduler: Scheduler, spawn: Spawn) -> None:
        self._name = f"A reader of {scanner.settings.name}"
        self.pulse = Pulse(self._name)
        self._scanner = scanner
        self._scheduler = scheduler
        self._spawn = spawn
        self._lock = threading.Lock()
        self._idle: list[threading.Event] = []
        self._count = 1
        self._wakes = 0
        self._is_stopping = False
        scheduler.wake_readers[scanner] = self._wake_one

    def run(self) -> None:
        self._serve(self.pulse)

    def stop(self) -> None:
        with self._lock:
            self._is_stopping = True
            for wake in self._idle:
                wake.set()

    def _wake_one(self) -> None:
        """If none is idle and none may be spawned, a busy one asks for the next errand anyway."""
        with self._lock:
            self._wakes += 1
            if self._idle:
                self._idle.pop().set()
            elif self._count < self._scanner.storage.readers and not self._is_stopping:
                self._count += 1
                self._spawn(lambda: self._serve(Pulse(self._name)))

    def _serve(self, pulse: Pulse) -> None:
        self._scanner.reader_pulses.add(pulse)
        wake, is_needed = threading.Event(), True
        while is_needed and not self._is_stopping:
            pulse.beat()
            wakes = self._wakes
            errand = self._scheduler.next_errand(self._scanner)
            if isinstance(errand, float):
                is_needed = self._rest(pulse, wake, errand, wakes)
                continue
            if self._scanner.storage.readers > 1:
                self._wake_one()  # There may be more.
            if isinstance(errand, Errand):
                self._scheduler.hand_in(errand, _outcome(errand))
            else:
                self._peek(errand)
        self._scanner.reader_pulses.discard(pulse)

    def _rest(self, pulse: Pulse, wake: threading.Event, seconds: float, wakes: int) -> bool:
        """False if this reader is no longer needed."""
        is_spare = pulse is not self.pulse
        with self._lock:
            if wakes != self._wakes or self._is_stopping:  # While it asked for an errand.
                return True
            self._idle.append(wake)
        pulse.wait(wake, _SPARE_FOR if is_spare and seconds > _SPARE_FOR else seconds)
        with self._lock:
            if wake in self._idle:
                self._idle.remove(wake)
                if is_spare and self._idle and seconds > _SPARE_FOR:
                    self._count -= 1
                    return False
        return True

    def _peek(self, peek: Peek) -> None:
        # An error is left for the real read to report.
        with suppress(OSError), self._scanner.storage.open(peek.file.path) as read:
            self._scheduler.peeked(peek, tail_of(self._scanner, peek.file, read).head())


def _outcome(errand: Errand) -> list[Reading] | OSError:
    try:
        return errand.read()
    except OSError as error:
        return error
