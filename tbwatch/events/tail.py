"""Cursor + bytes + time -> advance, wait or start over.

Nothing here opens a file or reads a clock: bytes come from a function and the time is an argument.
"""

import math
import re
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

from tbwatch.events import findings
from tbwatch.events.decode import Decoder
from tbwatch.events.decode.framing import (
    CHECKSUM_SIZE,
    FRAME_SIZE,
    HEADER_SIZE,
    has_too_many_values,
    payload_crc,
    payload_size,
)
from tbwatch.events.decode.result import Decoded, record_digest
from tbwatch.events.findings import Finding
from tbwatch.model import UNSURE, Batch, Cursor, FileInfo
from tbwatch.storage.protocol import Read

_HEAD_PROBE = 512  # Holds any usual first record whole.
_HOLE_PROBE = 16  # No record has so many zeros in a row, but in an image or a tensor.
_DIGESTS = 2**63  # So that one fits SQLite's integers.


class Next(Enum):
    GO_ON = auto()  # There is more to read now.
    WAIT = auto()  # Look again once the doubt has settled, or sooner.
    REST = auto()  # Nothing to do until the file changes.


class Damage(NamedTuple):
    """Bad bytes that may yet be filled in. Any below `size` have been visible since `since`."""

    since: float
    size: int
    search_from: int = 0  # Where the search for a valid record goes on.


class Mismatch(NamedTuple):
    """The file no longer has the cursor's bytes, and has not changed since `since`."""

    since: float
    version: str


class Recheck(NamedTuple):
    """The bytes before the cursor may have changed, so they are being read again."""

    file: FileInfo  # As it was when that began.
    mismatch: Mismatch | None = None  # That was found before.
    reached: Cursor = Cursor()
    damage: Damage | None = None


Doubt = Damage | Mismatch | Recheck


class Clock(NamedTuple):
    now: float
    settle: float  # How long a doubt must last to be believed.
    unchanged_for: float = 0.0  # How long the file is known to have been as it is.

    @property
    def since(self) -> float:
        return self.now - self.unchanged_for

    def believes(self, doubt: Damage | Mismatch) -> bool:
        return self.now >= doubt.since + self.settle


_NO_PATIENCE = Clock(0.0, 0.0, math.inf)


@dataclass(slots=True)
class Step:
    next: Next
    cursor: Cursor
    doubt: Doubt | None = None  # To be passed to the next step.
    decoded: Decoded | None = None
    findings: list[Finding] = field(default_factory=list)
    started_over: bool = False
    is_repaired: bool = False  # It started over, and none of the file is gone.

    def batch(self, source: str, file: FileInfo, labels: Mapping[str, str]) -> Batch | None:
        if not self.decoded or not self.decoded.tags:
            return None
        return Batch(
            source=source,
            run=file.run,
            file=file.name,
            modified=file.modified,
            labels=labels,
            tags=self.decoded.tags,
            head=int.from_bytes(self.cursor.head, "little") if self.cursor.head else None,
            file_size=file.size,
            **self.decoded.columns,
        )


class ShorterThanListed(OSError):
    """The file has changed since it was listed, so its size tells nothing."""


@dataclass(slots=True)
class Tail:
    """One file, as it was last listed. Each step reads about one window, or one record if that is larger."""

    file: FileInfo
    read: Read
    decoder: Decoder
    window: int
    max_record: int
    reads_are_free: bool  # Else the anchor alone vouches for an ordinary step, which saves a request.

    def window_at(self, cursor: Cursor) -> tuple[int, int]:
        """The range that a step from `cursor` reads first, and as a rule last."""
        return cursor.offset - len(cursor.anchor), min(cursor.offset + self.window, self.file.size)

    def step(self, cursor: Cursor, doubt: Doubt | None, declared: Set[str], clock: Clock) -> Step:
        if isinstance(doubt, Recheck) and cursor.offset <= self.file.size:
            return self._recheck(cursor, doubt, declared, clock)
        data = self._read(*self.window_at(cursor)) if cursor.offset <= self.file.size else b""
        if not data.startswith(cursor.anchor):
            return self._lost_place(cursor, self.head(), doubt, clock)
        if cursor.hole is not None and self.reads_are_free and self._is_filled(cursor.hole):
            return self._start_over(self.file.version, is_repaired=True)
        if isinstance(doubt, Mismatch):
            if doubt.version == self.file.version and not clock.believes(doubt):
                return Step(Next.WAIT, cursor, doubt)
            return self._recheck(cursor, Recheck(self.file, doubt), declared, clock)
        if self._may_be_edited(cursor):
            return self._recheck(cursor, Recheck(self.file), declared, clock)
        step = self._advance(cursor, data, doubt if isinstance(doubt, Damage) else None, declared, clock)
        has_skipped = step.decoded is None and step.cursor.offset > cursor.offset
        is_checked = (self.reads_are_free or has_skipped) if cursor.offset else cursor.head
        # Last, so that a replacement between any two reads is noticed.
        head = self._other_head(cursor.head) if is_checked else b""
        return self._start_over(head.hex()) if head else step

    def head(self) -> bytes:
        """The checksum of the first record, or nothing while that is not whole and valid."""
        return self._other_head(b"")

    def steps_to_end(self, declared: set[str]) -> Iterator[Step]:
        """The whole file with no waiting. Its declarations are added to `declared`."""
        step = Step(Next.GO_ON, Cursor())
        while step.next is Next.GO_ON:
            step = self.step(step.cursor, step.doubt, declared, _NO_PATIENCE)
            if step.decoded:
                declared |= step.decoded.declared
            yield step

    def _advance(
        self, cursor: Cursor, data: bytes, damage: Damage | None, declared: Set[str], clock: Clock
    ) -> Step:
        start = len(cursor.anchor)
        base = cursor.offset - start
        size = (
            payload_size(data, start, self.decoder.masked_crc) if len(data) >= start + HEADER_SIZE else None
        )
        if size is None or (end := cursor.offset + FRAME_SIZE + size) > self.file.size:
            is_partial = self._is_partial(data, start, base)
            return self._rest(cursor) if is_partial else self._damaged(cursor, data, damage, clock)
        if size > self.max_record:
            edge = self._read(end - CHECKSUM_SIZE, end + HEADER_SIZE)
            anchor, following = edge[:CHECKSUM_SIZE], edge[CHECKSUM_SIZE:]
            # Its checksum goes unread, so only the next header can show that it was cut.
            if len(following) == HEADER_SIZE and payload_size(following, 0, self.decoder.masked_crc) is None:
                return self._damaged(cursor, data, damage, clock)
            found = [findings.record_too_large(cursor.offset, size)]
            head = cursor.head if cursor.offset else anchor
            digest = _digest(cursor, record_digest(cursor.offset, int.from_bytes(anchor, "little")))
            cursor = cursor._replace(offset=end, anchor=anchor, head=head, digest=digest)
            return self._moved(cursor, damage, found)
        if end > base + len(data):
            data += self._read(base + len(data), end)

        decoded = self.decoder.decode(data, start, base, self.max_record, declared)
        if decoded.end == cursor.offset:
            return self._damaged(cursor, data, damage, clock)
        found = _findings(decoded, data, base) if decoded.invalid or decoded.undeclared else []
        # Most looks at a live file end within a record, which is not worth a second read.
        is_all = decoded.end == self.file.size or (
            base + len(data) == self.file.size and self._is_partial(data, decoded.end - base, base)
        )
        cursor = Cursor(
            decoded.end,
            data[decoded.end - base - CHECKSUM_SIZE : decoded.end - base],
            cursor.head if cursor.offset else data[end - CHECKSUM_SIZE : end],
            self.file.size,
            self.file.version if is_all else "",
            _digest(cursor, decoded.digest),
            cursor.hole,
            cursor.has_left_out or bool(decoded.undeclared),
        )
        if is_all:
            return Step(Next.REST, cursor, None, decoded, found)
        return Step(Next.GO_ON, cursor, damage and damage._replace(search_from=0), decoded, found)

    def _may_be_edited(self, cursor: Cursor) -> bool:
        """Whether the file was once seen to differ, or has changed without growing."""
        if self.file.size > cursor.size or not cursor.offset:
            return cursor.needs_recheck
        return cursor.version.removesuffix(UNSURE) not in ("", self.file.version.removesuffix(UNSURE))

    def _recheck(self, cursor: Cursor, recheck: Recheck, declared: Set[str], clock: Clock) -> Step:
        """Only the digest of all the records tells a touch or an equal copy from an edit."""
        if self.file != recheck.file and self.file.size <= recheck.file.size:
            recheck = Recheck(self.file, recheck.mismatch)
        passed = replace(self, file=self.file._replace(size=cursor.offset), reads_are_free=False)
        step = passed.step(recheck.reached, recheck.damage, frozenset(), _NO_PATIENCE)
        if step.next is Next.GO_ON:
            damage = step.doubt if isinstance(step.doubt, Damage) else None
            return Step(Next.GO_ON, cursor, recheck._replace(reached=step.cursor, damage=damage))
        if cursor.digest in (None, step.cursor.digest):
            cursor = cursor._replace(size=self.file.size, version="", digest=step.cursor.digest)
            return self.step(cursor, None, declared, clock)
        if recheck.mismatch and self.file.size > max(cursor.size, cursor.offset):
            return self._start_over(self.file.version)  # It is being written, and may never settle.
        marked = cursor._replace(size=0, version="")  # So that it needs a recheck also after a restart.
        return self._lost_place(marked, self.head(), recheck.mismatch, clock)

    def _is_filled(self, hole: int) -> bool:
        return any(self._read(hole, hole + _HOLE_PROBE))

    def _is_partial(self, data: bytes, start: int, base: int) -> bool:
        """Whether the file ends within the record at `data[start]`, as while that is being written."""
        if len(data) < start + HEADER_SIZE:
            return True
        size = payload_size(data, start, self.decoder.masked_crc)
        if size is None or base + start + FRAME_SIZE + size <= self.file.size:
            return False
        return not self._ends_in_records(data, start + 1, base)  # Its writer died, and another went on.

    def _moved(self, cursor: Cursor, damage: Damage | None, found: list[Finding]) -> Step:
        if cursor.offset == self.file.size:
            return self._rest(cursor, found)
        damage = damage and damage._replace(search_from=0)
        return Step(Next.GO_ON, cursor._replace(size=self.file.size, version=""), damage, findings=found)

    def _rest(self, cursor: Cursor, found: list[Finding] | None = None) -> Step:
        cursor = cursor._replace(size=self.file.size, version=self.file.version)
        return Step(Next.REST, cursor, findings=found or [])

    def _lost_place(self, cursor: Cursor, head: bytes, doubt: Doubt | None, clock: Clock) -> Step:
        if head and head != cursor.head:
            return self._start_over(head.hex())
        if not head and self._holds_no_record():
            return self._rest(cursor)  # Nothing to deliver, and a copy may yet bring the old bytes back.
        if not isinstance(doubt, Mismatch) or doubt.version != self.file.version:
            doubt = Mismatch(clock.since, self.file.version)
        if not clock.believes(doubt):
            return Step(Next.WAIT, cursor, doubt)
        return self._start_over(self.file.version)

    def _start_over(self, occurrence: str, *, is_repaired: bool = False) -> Step:
        found = [(findings.hole_filled if is_repaired else findings.file_replaced)(occurrence)]
        return Step(Next.GO_ON, Cursor(size=self.file.size), None, None, found, True, is_repaired)

    def _damaged(self, cursor: Cursor, data: bytes, damage: Damage | None, clock: Clock) -> Step:
        """The record at the cursor is bad: wait for it to heal, then search on for a valid one."""
        if damage is None or cursor.offset >= damage.size:
            damage = Damage(clock.since, self.file.size)
        is_foreign = cursor.offset == 0 and findings.foreign_format(data) is not None
        if not clock.believes(damage) and not is_foreign:
            return Step(Next.WAIT, cursor._replace(size=self.file.size, version=""), damage)

        base, start, searched = cursor.offset - len(cursor.anchor), len(cursor.anchor) + 1, data
        if damage.search_from > cursor.offset:
            base, start = damage.search_from, 0
            searched = self._read(base, base + self.window)
        # Records inside an archive are not this file's own.
        offset = None if is_foreign else self._find_record(searched, start, base)
        if offset is not None and offset > damage.size:  # Part of the gap is newer, and has not settled.
            return self._damaged(cursor, data, None, clock)
        if offset is not None:
            anchor = self._read(max(0, offset - CHECKSUM_SIZE), offset)
            found = [findings.damage_skipped(cursor.offset, offset - cursor.offset)]
            hole = _find_hole(data[len(cursor.anchor) :][: offset - cursor.offset])
            hole = cursor.hole if hole is None else cursor.offset + hole
            return self._moved(cursor._replace(offset=offset, anchor=anchor, hole=hole), damage, found)
        if not is_foreign and base + len(searched) < self.file.size:
            # A header may straddle the edge of the window.
            return Step(
                Next.GO_ON, cursor, damage._replace(search_from=base + len(searched) - HEADER_SIZE + 1)
            )
        if cursor.offset == 0 and payload_size(data, 0, self.decoder.masked_crc) is None:
            return self._rest(cursor, [findings.not_an_event_file(data[:_HEAD_PROBE])])
        return self._rest(cursor, [findings.damage_at_end(cursor.offset, self.file.size - cursor.offset)])

    def _ends_in_records(self, data: bytes, start: int, base: int) -> bool:
        """Whether a valid record starts in `data[start:]`, or else in the file's last window."""
        if self._find_record(data, start, base) is not None:
            return True
        if base + len(data) == self.file.size:
            return False
        last = max(base + start, self.file.size - self.window)
        return self._find_record(self._read(last, self.file.size), 0, last) is not None

    def _find_record(self, data: bytes, start: int, base: int) -> int | None:
        """The file offset of the first valid record whose header lies in `data[start:]`."""
        while (start := self.decoder.find_header(data, start)) >= 0:
            if self._record_crc(data, start, base):
                return base + start
            start += 1
        return None

    def _record_crc(self, data: bytes, start: int, base: int) -> bytes:
        """The checksum bytes of the record at `data[start]`; empty unless it is whole and valid."""
        size = payload_size(data, start, self.decoder.masked_crc)
        if size is None or (end := base + start + FRAME_SIZE + size) > self.file.size:
            return b""
        if size > self.max_record:
            return self._read(end - CHECKSUM_SIZE, end)
        record = data[start : end - base] if end - base <= len(data) else self._read(base + start, end)
        return (
            b"" if payload_crc(record, 0, size, self.decoder.masked_crc) is None else record[-CHECKSUM_SIZE:]
        )

    def _other_head(self, head: bytes) -> bytes:
        """The first record's checksum, if it is not that one. Only then is it worth verifying."""
        start = self._read(0, _HEAD_PROBE)
        end = FRAME_SIZE + int.from_bytes(start[:8], "little")
        if len(start) < FRAME_SIZE or (head and start[end - CHECKSUM_SIZE : end] == head):
            return b""
        return b"" if (other := self._record_crc(start, 0, 0)) == head else other

    def _holds_no_record(self) -> bool:
        """Whether the file is empty, or ends within its first record."""
        return self.file.size < FRAME_SIZE or self._is_partial(self._read(0, self.window), 0, 0)

    def _read(self, start: int, end: int) -> bytes:
        end = min(end, self.file.size)
        data = self.read(start, end) if start < end else b""
        if len(data) < end - start:
            raise ShorterThanListed(f"{self.file.name} is shorter than its listing says")
        return data


def _digest(cursor: Cursor, more: int) -> int | None:
    return None if cursor.digest is None else (cursor.digest + more) % _DIGESTS


def _findings(decoded: Decoded, data: bytes, base: int) -> list[Finding]:
    found = []
    for offset, size in decoded.invalid:
        start = offset - base
        is_crowded = has_too_many_values(data[start + HEADER_SIZE : start + size - CHECKSUM_SIZE])
        found.append((findings.too_many_values if is_crowded else findings.invalid_event)(offset, size))
    return found + [findings.undeclared_tag(tag) for tag in sorted(decoded.undeclared)]


def _find_hole(skipped: bytes) -> int | None:
    """Where its longest stretch of zeros starts."""
    stretches = re.finditer(b"\0{%d,}" % _HOLE_PROBE, skipped)
    longest = max(stretches, key=lambda zeros: zeros.end() - zeros.start(), default=None)
    return longest.start() if longest else None
