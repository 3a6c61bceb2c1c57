"""A sink that keeps its writes, for a watcher in lockstep."""

from contextlib import ExitStack, contextmanager

from structlog.testing import capture_logs

from tbwatch.storage.location import resolve
from tests.support.lockstep import Clock, Lockstep


class MemorySink:
    def __init__(self, target="memory"):
        self.target, self.writes = target, []
        self.is_down = False
        self.before_write = lambda: None

    @property
    def batches(self):
        return [batch for batches in self.writes for batch in batches]

    @property
    def steps(self):
        return [step for batch in self.batches for step in batch.step]

    def open(self):
        if self.is_down:
            raise ConnectionError

    def write(self, batches):
        self.before_write()
        self.open()
        self.writes.append(batches)

    def close(self): ...


class Rig:
    """Starts watchers of `logs`, one after another, on one state."""

    def __init__(self, logs, clock, lines, resources):
        self.logs, self.clock, self.lines = logs, clock, lines
        self.watcher, self.reads = None, []
        self._resources = resources

    @property
    def events(self):
        return [line["event"] for line in self.lines if line["log_level"] != "debug"]

    def start(self, *sinks, **options):
        if self.watcher:
            self.watcher.kill()
        named, state = {sink.target: sink for sink in sinks}, str(self.logs.parent / "state")
        self.watcher = Lockstep(resolve(str(self.logs)), state, named, self.clock, **options)
        self._resources.callback(self.watcher.kill)
        open_file = self.watcher.storage.open
        self.watcher.storage.open = lambda path: self.reads.append(path) or open_file(path)
        return self.watcher

    def once(self, *sinks):
        return self.start(*sinks, once=True).drain()


@contextmanager
def rig_of(logs):
    with Clock().installed() as clock, capture_logs() as lines, ExitStack() as resources:
        yield Rig(logs, clock, lines, resources)
