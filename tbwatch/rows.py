"""Points as rows of CSV and of JSON, the same in files and in the server's replies."""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from tbwatch.model import COLUMNS, Batch, labels_json
from tbwatch.text import printable

CSV_HEADER = ",".join(COLUMNS) + "\n"
NONFINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}  # By `repr`.

_QUOTED_NONFINITE = {text: f'"{name}"' for text, name in NONFINITE.items()}
# Text that already starts with an apostrophe gets one too, so that taking one off always restores it.
_NEEDS_APOSTROPHE = re.compile("['\t\r\n]|[\\s\0]*[-=+@\uff0d\uff1d\uff0b\uff20]")


def json_rows(batch: Batch) -> list[str]:
    start = f'{{"source":{json.dumps(batch.source)},"run":{json.dumps(batch.run)},"tag":'
    file, labels = json.dumps(batch.file), labels_json(batch.labels)
    return [
        f'{start}{tag},"step":{step},"wall_time":{wall_time},"value":{value},"file":{file},'
        f'"byte_offset":{offset},"ordinal":{ordinal},"crc":{crc},"labels":{labels}}}\n'
        for tag, step, wall_time, value, offset, ordinal, crc in _spelt(batch, json.dumps, _QUOTED_NONFINITE)
    ]


def csv_rows(batch: Batch, *, for_terminal: bool = False) -> list[str]:
    """Rows that are safe to open in a spreadsheet."""

    def cell(text: str) -> str:
        if _NEEDS_APOSTROPHE.match(text):
            text = "'" + text
        if for_terminal:
            text = printable(text)
        return '"' + text.replace('"', '""') + '"'

    start = f"{cell(batch.source)},{cell(batch.run)},"
    file, labels = cell(batch.file), cell(labels_json(batch.labels))
    return [
        f"{start}{tag},{step},{wall_time},{value},{file},{offset},{ordinal},{crc},{labels}\n"
        for tag, step, wall_time, value, offset, ordinal, crc in _spelt(batch, cell, NONFINITE)
    ]


def _spelt(
    batch: Batch, spell_tag: Callable[[str], str], nonfinite: dict[str, str]
) -> Iterator[tuple[str, int, str, str, int, int, int]]:
    def spell(numbers: Sequence[float]) -> Iterable[str]:
        if math.isfinite(sum(numbers)):
            return map(repr, numbers)
        return (nonfinite.get(text, text) for text in map(repr, numbers))

    tags = map([spell_tag(tag) for tag in batch.tags].__getitem__, batch.tag_index)
    key = (batch.byte_offset, batch.ordinal, batch.crc)
    return zip(tags, batch.step, spell(batch.wall_time), spell(batch.value), *key, strict=True)
