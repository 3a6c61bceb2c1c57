"""Finds local files that look like event files and are not read."""

import os
from collections.abc import Iterator
from contextlib import suppress

from tbwatch.common.text import as_unicode
from tbwatch.inspection.results import PathFinding
from tbwatch.selection import Globs
from tbwatch.storage.names import MARK, is_event_file, is_worth_listing

_VERSION_RECORD = b"brain.Event:"


def left_out(root: str, follow_symlinks: bool) -> Iterator[PathFinding]:
    seen = {os.path.realpath(root)}
    for directory, subdirectories, names in os.walk(root, followlinks=follow_symlinks):
        real = {os.path.realpath(f"{directory}/{name}"): name for name in sorted(subdirectories)[::-1]}
        subdirectories[:] = sorted(name for path, name in real.items() if path not in seen)
        seen.update(real)
        parts = os.path.relpath(directory, root).split(os.sep)
        ignored = next((part for part in parts if not is_worth_listing(part, Globs())), None)
        for name in sorted(names):
            path = os.path.join(directory, name)
            if why := _why(path, name, ignored):
                shown = as_unicode(os.path.relpath(path, root).replace(os.sep, "/"))
                yield PathFinding(shown, "left_out", why)


def _why(path: str, name: str, ignored_directory: str | None) -> str | None:
    if MARK not in name:
        if ignored_directory or not _starts_as_event_file(path):
            return None
        return f"It starts as an event file does, but has no '{MARK}' in its name. Rename it to have it read."
    if ignored_directory:
        return f"Nothing under {ignored_directory}/ is read. Move it to have it read."
    if name.endswith(".profile-empty"):  # Beside every profile, and never with a scalar.
        return None
    if not is_event_file(name):
        return "Its name is that of a hidden file, an unfinished copy or a marker. Rename it to have it read."
    if os.path.islink(path) and not os.path.exists(path):
        return "It is a symbolic link to nothing. Restore its target."
    return None


def _starts_as_event_file(path: str) -> bool:
    with suppress(OSError):
        if os.path.isfile(path):  # Opening a named pipe would hang.
            with open(path, "rb", buffering=0) as file:
                start = file.read(64)
            return start[4:8] == bytes(4) and _VERSION_RECORD in start
    return False
