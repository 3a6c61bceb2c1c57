"""`status.json` in the state directory: what only the watcher's process knows. No delivery depends on it."""

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass

from tbwatch.errors import explain
from tbwatch.selection import Globs, Shard

_NAME = "status.json"
_VERSION = 1


@dataclass(frozen=True)
class SourceNote:
    name: str
    location: str
    has_options: bool  # Credentials or an endpoint, which are not stored.
    include_run: list[str]
    exclude_run: list[str]
    shard: list[int] | None
    follow_symlinks: bool
    max_record_size: int
    state: str  # ok, missing or failing.

    @property
    def runs(self) -> Globs:
        return Globs(
            tuple(self.include_run), tuple(self.exclude_run), Shard(*self.shard) if self.shard else None
        )


@dataclass(frozen=True)
class SinkNote:
    name: str
    kind: str
    target: str
    state: str  # ok, hung or failing.
    last_error: str | None
    last_error_at: float | None
    failing_since: float | None
    refused: dict[str, int]


@dataclass(frozen=True)
class Notes:
    release: str
    host: str
    pid: int
    once: bool
    started_at: float
    stopped_at: float | None
    exit_status: int | None
    sources: list[SourceNote]
    sinks: list[SinkNote]


class UnreadableNotes(Exception):
    pass


def write_notes(directory: str, notes: Notes) -> bool:
    """Whole or not at all. False if it could not."""
    path = os.path.join(directory, _NAME)
    for _ in range(2):
        with suppress(OSError):
            with open(f"{path}.new", "w", encoding="ascii") as file:
                json.dump({"version": _VERSION, **asdict(notes)}, file)
            os.replace(f"{path}.new", path)
            return True
        # Old notes must not pass for today's. And on a full disk, the new ones need their room.
        for name in (f"{path}.new", path):
            with suppress(OSError):
                os.remove(name)
    return False


def read_notes(directory: str) -> Notes:
    path = os.path.join(directory, _NAME)
    try:
        with open(path, "rb") as file:
            fields = json.load(file)
        if fields.pop("version") > _VERSION:
            raise UnreadableNotes(f"{path} is from a newer tbwatch. Upgrade this one.")
        sources = [SourceNote(**source) for source in fields.pop("sources")]
        sinks = [SinkNote(**sink) for sink in fields.pop("sinks")]
        return Notes(**fields, sources=sources, sinks=sinks)
    except FileNotFoundError:
        raise UnreadableNotes(f"The state has no {_NAME}.") from None
    except OSError as error:
        raise UnreadableNotes(f"Cannot read {path}: {explain(error)}") from None
    except (ValueError, TypeError, LookupError, AttributeError):
        raise UnreadableNotes(f"{path} is damaged. The next start of tbwatch writes it anew.") from None
