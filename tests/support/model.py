"""What the sinks must and may hold, and what must and may be reported. It uses nothing of tbwatch.

Files are lists of records whose points are known, so nothing is decoded here.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

HELD, AT_LEAST_ONCE = "parquet", "jsonl"
DAMAGE = ("damage_skipped", "damage_at_end", "not_an_event_file")

TENSOR_TAG, DECLARING, BARE = "tensor", 1.0, 2.0  # A tensor's value tells whether it has metadata.


class Point(NamedTuple):
    path: str
    byte_offset: int
    ordinal: int
    crc: int
    tag: str
    step: int
    wall_time: float
    value: float

    @property
    def is_bare(self):
        return (self.tag, self.value) == (TENSOR_TAG, BARE)

    def declares_for(self, other):
        is_of_run = self.path.partition("/")[0] == other.path.partition("/")[0]
        return (self.tag, self.value) == (TENSOR_TAG, DECLARING) and is_of_run and self[:2] < other[:2]


class Record(NamedTuple):
    written: bytes
    stored: bytes  # Other bytes if it is damaged, and fewer if its writer died.
    scalars: tuple = ()  # Each one's ordinal, tag, step, wall time and value.


class Placed(NamedTuple):
    start: int
    end: int
    is_valid: bool
    points: frozenset


class File(NamedTuple):
    records: tuple = ()
    size: int = 0  # How much of them has reached the disk.

    @property
    def full_size(self):
        return sum(len(record.stored) for record in self.records)

    @property
    def content(self):
        return b"".join(record.stored for record in self.records)[: self.size]

    def placed(self, path):
        """The records that are not still being written."""
        start, placed = 0, []
        for written, stored, scalars in self.records:
            if (end := start + len(stored)) > self.size:
                break
            crc = int.from_bytes(written[-4:], "little")
            points = frozenset(Point(path, start, ordinal, crc, *rest) for ordinal, *rest in scalars)
            placed.append(Placed(start, end, written == stored, points))
            start = end
        return placed


@dataclass
class Reading:
    """What is known of the sinks' cursors in one path."""

    passed: bytes = b""  # No cursor is beyond these bytes.
    settled: int = 0  # Nor before this offset.
    heads: set = field(default_factory=set)  # The first records that a cursor may stem from.
    is_in_doubt: bool = False  # The bytes before a cursor have changed, so tbwatch may wait.


class Model:
    def __init__(self, sinks):
        self.files = {}
        self._sinks = sinks
        self._readings = defaultdict(Reading)
        self._is_hazy = False  # Time has passed for some sinks only, so their cursors are not known.
        self._readable = set()  # At some look. No sink may hold anything else.
        self._owed = {sink: set() for sink in sinks}
        self._held = set()  # Owed to the sink with rare writes, unless tbwatch dies first.
        self._skipped = set()  # A repair after --settle may go unnoticed in a file that grows.
        self._may_repeat = set()
        self._disturbed = set()  # Paths that have been gone, shorter or replaced.
        self._rows = {sink: Counter() for sink in sinks}
        self._last_listed = {}
        self._may_report = set()  # Each is a path and an event.
        self._must_report = {}  # The same, with how often it had been reported before.
        self._reports = []

    def listed(self):
        for path, before in self._last_listed.items():
            if path not in self.files or self.files[path].size < before.size:
                self._may_report.add((path, "file_gone"))
                self._disturbed.add(path)
        self._last_listed |= self.files

    def looked(self, working):
        """tbwatch ran for less than --settle. The `working` sinks had no fault, and it did not crash."""
        self.listed()
        for path, file in self.files.items():
            placed, reading = file.placed(path), self._readings[path]
            self._readable |= _points(placed) | _bare_points(placed)
            self._follow(path, file, reading, is_read=len(working) == len(self._sinks))
            if self._is_hazy:
                self._believe(path, file)
            elif not reading.is_in_doubt and file.content.startswith(reading.passed):
                bad = (each.start for each in placed if not each.is_valid and each.start >= reading.settled)
                stop = next(bad, placed[-1].end if placed else 0)
                reading.passed = max(reading.passed, file.content[:stop], key=len)
                for sink in working:
                    owed = self._held if sink == HELD else self._owed[sink]
                    owed |= _points(each for each in placed if each.end <= stop) - self._skipped

    def waited(self, working):
        """tbwatch ran for several times --settle."""
        self._is_hazy = True
        self.looked(working)
        if HELD in working:
            self.flushed()
        for path, file in self.files.items():
            for sink in working:
                self._owed[sink] |= _points(file.placed(path)) - self._skipped
        for sink in working:
            self._owed[sink] |= self._declared_points()
        if len(working) < len(self._sinks):
            return
        self._is_hazy = False
        for path, reading in self._readings.items():
            file = self.files.get(path, File())
            valid = [each for each in file.placed(path) if each.is_valid]
            if valid:
                head = file.content[: valid[0].end] if valid[0].start == 0 else b""
                new = self._readings[path] = Reading(file.content[: valid[-1].end], valid[-1].end, {head})
                # A first or last record that was damaged after its reading goes unnoticed.
                new.is_in_doubt = reading.is_in_doubt and not file.placed(path)[-1].is_valid
                new.heads |= set() if head else reading.heads
            elif file.size and reading.heads:  # The old cursors may be kept for the file's return, or not.
                reading.is_in_doubt, reading.settled = True, 0

    def flushed(self):
        self._owed[HELD] |= self._held

    def stopped(self):
        self._held = set()

    def check_rows(self, sink, rows, *, is_unconfirmed):
        """What a sink stored `is_unconfirmed` if tbwatch was then told of a failure, or died."""
        before, now = self._rows[sink], Counter(rows)
        self._rows[sink] = now
        assert not (lost := self._owed[sink] - now.keys()), f"{sink} lacks {sorted(lost)}"
        assert not (invented := now.keys() - self._readable), f"{sink} invented {sorted(invented)}"
        for point in (point for point in now.keys() - before.keys() if point.is_bare):
            is_declared = any(other.declares_for(point) for other in self._readable)
            assert is_declared or point.path in self._disturbed, f"{sink} invented {point}, undeclared"
        assert not (dropped := before - now), f"{sink} dropped {sorted(dropped)}"
        if sink == AT_LEAST_ONCE and is_unconfirmed:
            self._may_repeat |= (now - before).keys()
        repeated = {point for point, count in now.items() if count > 1}
        repeated -= self._may_repeat if sink == AT_LEAST_ONCE else set()
        assert not repeated, f"{sink} repeats {sorted(repeated)}"

    def check_reports(self, reports):
        """Each is a path, an event and an offset, from the first start on."""
        self._reports = reports
        counts = Counter(report[:2] for report in reports)
        assert not (false := counts.keys() - self._may_report), f"false alarm: {false}"
        for report, before in self._must_report.items():
            assert counts[report] > before, f"not reported: {report}"

    def check_losses_are_reported(self):
        """For when every sink has caught up."""

        def is_reported(path, events, offsets):
            return any(p == path and event in events and at in offsets for p, event, at in self._reports)

        everywhere = set.intersection(*map(set, self._rows.values()))
        for path, file in self._last_listed.items():
            placed = file.placed(path)
            if path not in self.files:
                # With the file gone, sizes cannot show that other bytes stood before a cursor.
                reading = self._readings[path]
                is_told_by_size = not reading.is_in_doubt and _agree(file.content, reading.passed)
                if is_told_by_size and (lost := _points(placed) - everywhere - self._skipped):
                    events = ("file_gone", "file_replaced")
                    assert is_reported(path, events, range(file.size)), f"gone in silence: {sorted(lost)}"
                continue
            damage_from = 0
            for record in placed:
                if record.is_valid:
                    damage_from = record.end
                elif lost := {p for p in record.points if not p.is_bare} - everywhere - self._skipped:
                    offsets = range(damage_from, record.end)
                    assert is_reported(path, DAMAGE, offsets), f"damaged in silence: {sorted(lost)}"

    def _declared_points(self):
        """A file that is away or rewritten just when another declares its tag is not read again."""
        placed = [record for path, file in self.files.items() for record in file.placed(path)]
        points, bare = _points(placed) - self._skipped, _bare_points(placed) - self._skipped
        return {
            point
            for point in bare
            for other in points
            if other.declares_for(point) and (other.path == point.path or point.path not in self._disturbed)
        }

    def _follow(self, path, file, reading, *, is_read):
        content, placed = file.content, file.placed(path)
        head = content[: placed[0].end] if placed and placed[0].is_valid else b""
        if not _agree(content, reading.passed):
            reading.is_in_doubt = True
        if reading.is_in_doubt:
            self._may_start_over(path)
        if reading.is_in_doubt and head and head not in reading.heads and not self._is_hazy:
            if reading.settled and is_read:
                report = (path, "file_replaced")
                self._must_report[report] = sum(each[:2] == report for each in self._reports)
            # A sink that is behind may still have a cursor in the old file.
            reading.passed, reading.settled, reading.is_in_doubt = b"", 0, not is_read
        if placed:
            reading.heads.add(head)

    def _believe(self, path, file):
        """Damage and a shrink may have lasted for --settle."""
        placed, reading = file.placed(path), self._readings[path]
        if not file.content.startswith(reading.passed):
            reading.is_in_doubt = True
            self._may_start_over(path)
        valid_up_to = max((each.end for each in placed if each.is_valid), default=0)
        if not reading.is_in_doubt:
            reading.passed = max(reading.passed, file.content[:valid_up_to], key=len)
        for record in placed:
            if not record.is_valid and record.start < valid_up_to:
                self._skipped |= record.points
        if any(record.stored != record.written for record in file.records):
            self._may_report |= {(path, event) for event in DAMAGE}

    def _may_start_over(self, path):
        self._may_report.add((path, "file_replaced"))
        self._disturbed.add(path)
        self._may_repeat |= {point for point in self._readable if point.path == path}


def _points(placed):
    return {point for record in placed if record.is_valid for point in record.points if not point.is_bare}


def _bare_points(placed):
    return {point for record in placed if record.is_valid for point in record.points if point.is_bare}


def _agree(one, other):
    return one.startswith(other) or other.startswith(one)
