"""Knows a log directory and a sink's file again, by another path or after a move, and names a new source."""

import os
import socket
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import count
from typing import NamedTuple

import structlog

from tbwatch.common.mounts import is_on_this_machine
from tbwatch.common.text import as_unicode
from tbwatch.config.settings import Settings, SourceSettings
from tbwatch.state import KnownLogdir, KnownSink, State

log = structlog.get_logger()

_FILES_TO_COMPARE = 20

Target = tuple[str, str]  # A sink's kind and target.


class _Move(NamedTuple):
    """Of a directory, by real paths."""

    old: str
    new: str

    def of(self, path: str) -> str:
        """Where that is now, if it has gone along."""
        return os.path.normpath(os.path.join(self.new, os.path.relpath(path, self.old)))


def identify(settings: Settings, targets: Collection[Target], state: State) -> Settings:
    """The settings with each source's lasting names."""
    paths = [each.location.name for each in settings.sources if each.is_unnamed and not each.shared_name]
    named = {source.name for source in settings.sources if not source.is_unnamed}
    known, home = state.logdirs(), os.path.realpath(settings.state)
    state_move = _Move(state.home() or home, home)
    search = _Search(paths, [each for each in known if each.source not in named], state_move, state)

    taken = named | {each.source for each in known}
    logdirs = {path: search.logdir_at(path, taken) for path in paths}
    new_targets = dict(_new_targets(state.sinks(), targets, search.moves, is_copy=search.is_copy))
    if (changed := set(logdirs.values()).difference(known)) or new_targets or state.home() != home:
        state.save_places(home, changed, new_targets)
    return replace(settings, sources=[_with_names(source, logdirs) for source in settings.sources])


def _with_names(source: SourceSettings, logdirs: dict[str, KnownLogdir]) -> SourceSettings:
    if source.is_unnamed and (logdir := logdirs.get(source.location.name)):
        return replace(source, name=logdir.source, shared_name=logdir.shared_name)
    return source


class _Search:
    """Finds which known source each path is. It looks at old places only if need be: a mount may hang."""

    def __init__(
        self, paths: Sequence[str], known: Sequence[KnownLogdir], state_move: _Move, state: State
    ) -> None:
        self.moves = [state_move] if state_move.old != state_move.new else []
        self.is_copy = False  # Of a whole project, with its state.
        self._state_move = state_move
        self._real = cache(os.path.realpath)
        self._cursors = cache(partial(state.newest_cursors, limit=_FILES_TO_COMPARE))
        self._has_left = cache(lambda old: not self._has_records(old, old.real_path))
        by_place = {each.real_path: each for each in known}
        self._paths = {by_place[real]: path for path in paths if (real := self._real(path)) in by_place}
        unknown = sorted(set(paths).difference(self._paths.values()))
        for path in unknown:
            if old := self._linked_to(path, known) or self._moved_to(path, known):
                if old in self._paths:  # What has taken its place may have moved there too.
                    unknown.append(self._paths[old])
                self._paths[old] = path
        self._found = {path: old for old, path in self._paths.items()}

    def logdir_at(self, path: str, taken: set[str]) -> KnownLogdir:
        """A new one adds its name to `taken`."""
        real_path, old = self._real(path), self._found.get(path)
        name = old.source if old else _free_name(as_unicode(real_path), taken)
        if old and old.shared_name and not (self.is_copy and self._is_copy_of(old, path)):
            return KnownLogdir(name, old.shared_name, path, real_path)
        # To a shared sink, a copy is another source: both may go on.
        shared_name = as_unicode(real_path) if old and old.shared_name else name
        if is_on_this_machine(real_path):
            shared_name = f"{as_unicode(socket.gethostname())}:{shared_name}"
        return KnownLogdir(name, shared_name, path, real_path)

    def _linked_to(self, path: str, known: Sequence[KnownLogdir]) -> KnownLogdir | None:
        """One whose old place is, or has become, a link to this."""
        for old in known:
            if old not in self._paths:
                # In format 1 the place is as it was typed, with bytes that are not UTF-8 spelt out.
                if old.real_path == old.source == as_unicode(path):
                    return old
                if self._real(old.real_path) == self._real(path) and self._may_be_at(old, path):
                    return old
        return None

    def _moved_to(self, path: str, known: Sequence[KnownLogdir]) -> KnownLogdir | None:
        for old in known:
            if self._has_moved(old, path):
                self.moves.append(_Move(old.real_path, self._real(path)))
                self.is_copy |= self._is_copy_of(old, path)
                message = f"{as_unicode(path)} was at {as_unicode(old.real_path)}. It keeps its name."
                log.info("source_moved", message=message, source=old.source)
                return old
        return None

    def _has_moved(self, old: KnownLogdir, path: str) -> bool:
        if old in self._paths:
            is_displaced = self._real(self._paths[old]) == old.real_path and self._has_left(old)
            return is_displaced and self._has_records(old, path)
        if self._has_come_with_state(old, path):
            return self._may_be_at(old, path)
        # A copy is another source, unless it is put in the place of the first.
        return (old.path == path or self._has_left(old)) and self._has_records(old, path)

    def _has_come_with_state(self, old: KnownLogdir, path: str) -> bool:
        move = self._state_move
        return move.old != move.new and old.real_path != self._real(path) == move.of(old.real_path)

    def _is_copy_of(self, old: KnownLogdir, path: str) -> bool:
        return self._has_come_with_state(old, path) and not self._has_left(old)

    def _may_be_at(self, old: KnownLogdir, path: str) -> bool:
        """After `reset`, no record is known."""
        return not self._cursors(old.source) or self._has_records(old, path)

    def _has_records(self, old: KnownLogdir, path: str) -> bool:
        """Whether a record that was read is there. Its checksum covers the time of writing."""
        for name, cursor in self._cursors(old.source):
            file = path if os.path.isfile(path) else os.path.join(path, name)
            if os.path.isfile(file):
                with suppress(OSError), open(file, "rb") as opened:
                    opened.seek(cursor.offset - len(cursor.anchor))
                    if opened.read(len(cursor.anchor)) == cursor.anchor:
                        return True
        return False


def _free_name(wanted: str, taken: set[str]) -> str:
    """A source that has moved away keeps the name of its first place."""
    name = next(each for n in count(1) if (each := wanted if n == 1 else f"{wanted} ({n})") not in taken)
    taken.add(name)
    return name


def _new_targets(
    known: Sequence[KnownSink], targets: Collection[Target], moves: Sequence[_Move], *, is_copy: bool
) -> Iterator[tuple[int, str]]:
    """Each sink whose file has moved along, or is now named through a link, with its new target.

    When unsure it is a new sink. That repeats rows, where a wrong match would leave them out.
    """
    taken = {(sink.kind, sink.target) for sink in known}
    for sink in known:
        if not os.path.isabs(sink.target) or (sink.kind, sink.target) in targets:
            continue
        places = [target for _, target in targets if _is_same_file(target, sink.target)]
        if moves and (is_copy or not os.path.exists(sink.target)):
            places += (move.of(sink.target) for move in moves)
        if place := next((p for p in places if (sink.kind, p) not in taken and os.path.exists(p)), None):
            taken.add((sink.kind, place))
            yield sink.id, place


def _is_same_file(one: str, other: str) -> bool:
    return os.path.isabs(one) and os.path.realpath(one) == os.path.realpath(other)
