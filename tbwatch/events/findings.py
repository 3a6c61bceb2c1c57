"""What can be wrong with an event file, and the words for it."""

from typing import NamedTuple

from tbwatch.common.text import counted
from tbwatch.events.decode.framing import MOST_VALUES


class Finding(NamedTuple):
    event: str  # The log event's stable name.
    key: str  # Equal whenever any sink meets the same occurrence, so that it is reported once.
    message: str
    offset: int | None = None
    size: int | None = None

    @property
    def is_warning(self) -> bool:
        return self.event not in ("settling", "undeclared_tag")

    @property
    def is_damage(self) -> bool:
        return self.event in ("damage_skipped", "damage_at_end")


_FOREIGN_FILES = {
    b"version https://git-lfs": "It is a Git LFS pointer. Run `git lfs pull`.",
    b"/annex/objects/": "It is a git-annex pointer. Run `git annex get`.",
    b"\x1f\x8b\x08": "It is compressed with gzip. Unpack it.",
    b"\x28\xb5\x2f\xfd": "It is compressed with zstd. Unpack it.",
    b"PK\x03\x04": "It is a zip archive. Unpack it.",
    b"<!doctype html": "It is a web page. Download the raw file instead.",
    b"<html": "It is a web page. Download the raw file instead.",
}


def foreign_format(start: bytes) -> str | None:
    """What a file with these first bytes is instead of an event file, if that is plain."""
    for magic, cause in _FOREIGN_FILES.items():
        if start[:64].lstrip().lower().startswith(magic.lower()):
            return cause
    return None


def not_an_event_file(start: bytes) -> Finding:
    if start.strip(b"\0"):
        likely = "It is probably another kind of file with 'tfevents' in its name. Rename or move it."
    else:
        likely = "It starts with zeros, as after a crash or an unfinished copy. Copy it again."
    message = f"The file holds no valid record. {foreign_format(start) or likely}"
    return Finding("not_an_event_file", "", message)


def damage_skipped(offset: int, size: int) -> Finding:
    message = (
        f"Skipped {counted(size, 'damaged byte')}; any scalars in them are lost. "
        "Check the disk, and that only one program writes to this file."
    )
    return Finding("damage_skipped", str(offset), message, offset, size)


def invalid_event(offset: int, size: int) -> Finding:
    message = (
        "Skipped a record that has valid checksums and is no valid Event. "
        "Check the writer: a tag that is not UTF-8 is the usual cause."
    )
    return Finding("damage_skipped", str(offset), message, offset, size)


def too_many_values(offset: int, size: int) -> Finding:
    message = (
        f"Skipped a record with more than {MOST_VALUES:,} values, the most that tbwatch reads in one. "
        "Have the writer log them in several events."
    )
    return Finding("damage_skipped", str(offset), message, offset, size)


def damage_at_end(offset: int, size: int) -> Finding:
    message = (
        f"The file ends in {counted(size, 'damaged byte')}. They are read again if the file changes. "
        "Restore it from a copy, if there is one."
    )
    return Finding("damage_at_end", str(offset), message, offset, size)


def record_too_large(offset: int, size: int) -> Finding:
    message = "Stepped over a very large record, most likely a graph. Raise --max-record-size to read it."
    return Finding("record_too_large", str(offset), message, offset, size)


def file_replaced(key: str) -> Finding:
    message = (
        "The file was replaced, and is read again from its start. Records that are written and replaced "
        "between two polls are lost. If this repeats, the writer replaces the file when it means to "
        "append, as PyTorch does on gcsfs: have it write to a local disk."
    )
    return Finding("file_replaced", key, message)


def hole_filled(key: str) -> Finding:
    message = (
        "Zeros that were skipped as damage have been filled in, so the file is read again from its start. "
        "If this repeats, raise --settle."
    )
    return Finding("file_replaced", key, message)


def settling(offset: int, settle: float) -> Finding:
    message = (
        "The file is damaged or has shrunk, and may still be being written. "
        f"Waiting for it to settle, which takes {settle:g}s (--settle)."
    )
    return Finding("settling", str(offset), message)


def file_gone(offset: int, size: int, version: str) -> Finding:
    message = (
        f"The file was deleted, moved or cut short with {counted(size, 'byte')} unread. "
        "They are delivered if it comes back."
    )
    return Finding("file_gone", version, message, offset, size)


def out_of_order_write(sibling: str) -> Finding:
    message = (
        f"The file was written after {sibling}, which sorts later. tbwatch reads both, but TensorBoard "
        "may not show these points. Give each writer its own directory."
    )
    return Finding("out_of_order_write", "", message)


def undeclared_tag(tag: str) -> Finding:
    message = (
        f"Left out values of '{tag}', which its run has not declared as a scalar. They are read again "
        "if an earlier file of the run turns up and declares it."
    )
    return Finding("undeclared_tag", tag, message)


def more_like(first: Finding, count: int) -> Finding:
    message = f"The file has at least {count:,} more like this, which are only counted. {first.message}"
    return first._replace(message=message)
