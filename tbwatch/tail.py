"""Cursor + bytes + time -> advance, wait or start over.

Nothing here opens a file or reads a clock: bytes come from a function and the time is an argument.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from tbwatch import findings
from tbwatch.decode import Decoder
from tbwatch.decode.framing import CHECKSUM_SIZE, FRAME_SIZE, HEADER_SIZE, payload_crc, payload_size
from tbwatch.decode.result import Decoded
from tbwatch.findings import Finding
from tbwatch.model import Batch, Cursor, FileInfo

Read = Callable[[int, int], bytes]

_HEAD_PROBE = 512  # Holds any usual first record whole.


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


Doubt = Damage | Mismatch


class Clock(NamedTuple):
    now: float
    settle: float  # How long a doubt must last to be believed.
    unchanged_for: float = 0.0  # How long the file is known to have been as it is.

    @property
    def since(self) -> float:
        return self.now - self.unchanged_for

    def believes(self, doubt: Doubt) -> bool:
        return self.now >= doubt.since + self.settle


_NO_PATIENCE = Clock(0.0, 0.0, math.inf)


@dataclass
class Step:
    next: Next
    cursor: Cursor
    doubt: Doubt | None = None  # To be passed to the next step.
    decoded: Decoded | None = None
    findings: list[Finding] = field(default_factory=list)
    started_over: bool = False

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
            **self.decoded.columns,
        )


class ShorterThanListed(OSError):
    """The file has changed since it was listed, so its size tells nothing."""


@dataclass
class Tail:
    """One file, as it was last listed. Each step reads about one window, or one record if that is larger."""

    file: FileInfo
    read: Read
    decoder: Decoder
    window: int
    max_record: int
    always_checks_head: bool  # Else only where the anchor cannot vouch for a step, which saves a request.

    def window_at(self, cursor: Cursor) -> tuple[int, int]:
        """The range that a step from `cursor` reads first, and as a rule last."""
        return cursor.offset - len(cursor.anchor), min(cursor.offset + self.window, self.file.size)

    def step(self, cursor: Cursor, doubt: Doubt | None, declared: Set[str], clock: Clock) -> Step:
        data = self._read(*self.window_at(cursor)) if cursor.offset <= self.file.size else b""
        if not data.startswith(cursor.anchor):
            return self._lost_place(cursor, self._head(), doubt, clock)
        step = self._advance(cursor, data, doubt if isinstance(doubt, Damage) else None, declared, clock)
        has_skipped = step.decoded is None and step.cursor.offset > cursor.offset
        # Last, so that a replacement between any two reads is noticed.
        head = self._head() if cursor.offset and (self.always_checks_head or has_skipped) else b""
        return self._start_over(head.hex()) if head and head != cursor.head else step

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
        if self._is_partial(data, start, base):
            return self._rest(cursor)
        size = payload_size(data, start, self.decoder.masked_crc)
        if size is None or (end := cursor.offset + FRAME_SIZE + size) > self.file.size:
            return self._damaged(cursor, data, damage, clock)
        if size > self.max_record:
            edge = self._read(end - CHECKSUM_SIZE, end + HEADER_SIZE)
            anchor, following = edge[:CHECKSUM_SIZE], edge[CHECKSUM_SIZE:]
            # Its checksum goes unread, so only the next header can show that it was cut.
            if len(following) == HEADER_SIZE and payload_size(following, 0, self.decoder.masked_crc) is None:
                return self._damaged(cursor, data, damage, clock)
            found = [findings.record_too_large(cursor.offset, size)]
            return self._moved(Cursor(end, anchor, cursor.head if cursor.offset else anchor), damage, found)
        if end > base + len(data):
            data += self._read(base + len(data), end)

        decoded = self.decoder.decode(data, start, base, self.max_record, declared)
        if decoded.end == cursor.offset:
            return self._damaged(cursor, data, damage, clock)
        found = [findings.invalid_event(*record) for record in decoded.invalid]
        found += [findings.undeclared_tag(tag) for tag in sorted(decoded.undeclared)]
        head = cursor.head if cursor.offset else data[end - CHECKSUM_SIZE : end]
        anchor = data[decoded.end - base - CHECKSUM_SIZE : decoded.end - base]
        cursor = Cursor(decoded.end, anchor, head)
        # Most looks at a live file end within a record, which is not worth a second read.
        is_all = base + len(data) == self.file.size and self._is_partial(data, decoded.end - base, base)
        step = self._rest(cursor, found) if is_all else self._moved(cursor, damage, found)
        step.decoded = decoded
        return step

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
        return Step(Next.GO_ON, cursor._replace(size=self.file.size), damage, findings=found)

    def _rest(self, cursor: Cursor, found: list[Finding] | None = None) -> Step:
        cursor = Cursor(cursor.offset, cursor.anchor, cursor.head, self.file.size, self.file.version)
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

    def _start_over(self, occurrence: str) -> Step:
        found = [findings.file_replaced(occurrence)]
        return Step(Next.GO_ON, Cursor(size=self.file.size), findings=found, started_over=True)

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
            return self._moved(Cursor(offset, anchor, cursor.head), damage, found)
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

    def _head(self) -> bytes:
        return self._record_crc(self._read(0, _HEAD_PROBE), 0, 0) if self.file.size >= FRAME_SIZE else b""

    def _holds_no_record(self) -> bool:
        """Whether the file is empty, or ends within its first record."""
        return self.file.size < FRAME_SIZE or self._is_partial(self._read(0, self.window), 0, 0)

    def _read(self, start: int, end: int) -> bytes:
        end = min(end, self.file.size)
        data = self.read(start, end) if start < end else b""
        if len(data) < end - start:
            raise ShorterThanListed(f"{self.file.name} is shorter than its listing says")
        return data
