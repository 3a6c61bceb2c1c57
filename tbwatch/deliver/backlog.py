"""What one sink has still to get, and in which order."""

import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from tbwatch.deliver.feed import Feed
from tbwatch.deliver.task import Task
from tbwatch.scan.snapshot import Entry


@dataclass(slots=True, eq=False)
class Run:
    feed: Feed
    directory: str
    tasks: dict[str, Task] = field(default_factory=dict)
    declared: set[str] | None = None  # Loaded with the first read.

    def ready(self, now: float) -> list[Task]:
        """In name order, so that a tag's declaration is read before the files that rely on it."""
        ready = [task for task in self.tasks.values() if task.not_before <= now]
        return sorted(ready, key=lambda task: task.turn) if len(ready) > 1 else ready

    def unread(self) -> int:
        return sum(max(0, task.file.size - task.cursor.offset) for task in self.tasks.values())


class Backlog:
    """Changed only by its worker. What is left may be asked from any thread."""

    def __init__(self, feeds: Sequence[Feed]) -> None:
        self.feeds = feeds
        self._revisions = dict.fromkeys(feeds, 0)
        self._runs: dict[Feed, dict[str, Run]] = {feed: {} for feed in feeds}  # In order of arrival.
        self._unread: dict[Feed, dict[str, Run]] = {feed: {} for feed in feeds}  # The rest await a commit.
        self._live: set[Run] = set()
        self._lock = threading.Lock()

    def __bool__(self) -> bool:
        return any(self._runs.values())

    def tasks(self, feed: Feed | None = None) -> Iterator[Task]:
        """Of the runs that have something to read."""
        runs = (run for each in ([feed] if feed else self.feeds) for run in self._unread[each].values())
        return (task for run in runs for task in run.tasks.values())

    def queues(self) -> Iterator[list[tuple[Feed, Iterable[Run]]]]:
        """The live runs, and then all runs."""
        # The least behind go first, so that no busy run delays a quiet one.
        live = sorted(self._live, key=lambda run: (run.unread(), run.directory))
        yield [(run.feed, [run]) for run in live]
        yield [(feed, runs.values()) for feed, runs in self._unread.items()]

    def note_read(self, runs: Iterable[Run]) -> None:
        """A parcel may be held for minutes, and the runs that are all in it must cost nothing meanwhile."""
        for run in runs:
            if all(task.is_done for task in run.tasks.values()):
                self._set_aside(run)

    def refresh(self, *, favour_live: bool) -> None:
        """Compare the scanners' snapshots with the cursors."""
        with self._lock:
            for feed, revision in self._revisions.items():
                self._revisions[feed], entries = feed.scanner.inventory.snapshot.since(revision)
                for entry in sorted(entries, key=lambda entry: (entry.file.directory, entry.file.path)):
                    self._take(feed, entry, favour_live)

    def start_anew(self) -> None:
        with self._lock:
            for feed in self._revisions:
                feed.start_anew()
                self._revisions[feed] = 0
                self._runs[feed].clear()
                self._unread[feed].clear()
            self._live.clear()

    def committed(self, tasks: Iterable[tuple[Run, Task]]) -> None:
        with self._lock:
            for run, task in tasks:
                task.committed = task.cursor
                self._drop_if_done(run, task)

    def drop(self, feed: Feed, directories: Iterable[str]) -> None:
        """These runs were delivered elsewhere."""
        with self._lock:
            for directory in directories:
                self._runs[feed].pop(directory, None)
                self._unread[feed].pop(directory, None)

    def bytes_left(self) -> int:
        return sum(self.files_left().values())

    def files_left(self) -> dict[tuple[Feed, str], int]:
        """With their bytes. Also those that the worker, perhaps stuck in its sink, has not seen yet."""
        with self._lock:
            left = {
                (feed, path): task.bytes_left(task.newer or task.file)
                for feed, runs in self._runs.items()
                for run in runs.values()
                for path, task in run.tasks.items()
            }
            for feed, revision in self._revisions.items():
                for file, gone_since, _ in feed.scanner.inventory.snapshot.since(revision)[1]:
                    if gone_since is None and (task := feed.task_for(file)):
                        left[feed, file.path] = task.bytes_left(file)
        return left

    def _take(self, feed: Feed, entry: Entry, favour_live: bool) -> None:
        file = entry.file
        run = self._runs[feed].get(file.directory) or Run(feed, file.directory)
        task = run.tasks.get(file.path) or feed.task_for(file)
        if task is None:
            return
        if entry.gone_since is not None:
            task.end_step(time.monotonic())
        task.update(file, time.monotonic())
        run.tasks[file.path] = task
        self._runs[feed][file.directory] = self._unread[feed][file.directory] = run
        if entry.gone_since is not None:
            feed.note_gone(task, entry.gone_since)
            task.mark_done()
            self._drop_if_done(run, task)
        elif entry.live and favour_live:
            self._live.add(run)

    def _drop_if_done(self, run: Run, task: Task) -> None:
        # While a parcel waits for its sink, a file in it can vanish and return as another task.
        if task.is_done and task.committed == task.cursor and run.tasks.get(task.file.path) is task:
            del run.tasks[task.file.path]
            if not run.tasks:
                del self._runs[run.feed][run.directory]
                self._set_aside(run)

    def _set_aside(self, run: Run) -> None:
        self._unread[run.feed].pop(run.directory, None)
        self._live.discard(run)
