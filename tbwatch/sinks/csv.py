"""The sink `csv:FILE`: one row per point, safe to open in a spreadsheet."""

import os
import re

from tbwatch.model import COLUMNS, Batch, labels_json
from tbwatch.sinks.lines import LineSink, spelt_rows
from tbwatch.sinks.protocol import STANDARD_OUTPUT, SinkContext
from tbwatch.text import printable

# Text that already starts with an apostrophe gets one too, so that taking one off always restores it.
_NEEDS_APOSTROPHE = re.compile("['\t\r\n]|[\\s\0]*[-=+@\uff0d\uff1d\uff0b\uff20]")
_QUOTED = re.compile(rb'"[^"]*(?:"|\Z)')
_COMMAS_PER_ROW = len(COLUMNS) - 1


class CsvSink(LineSink):
    example = "csv:scalars.csv, or csv:- for standard output"
    header = ",".join(COLUMNS).encode() + b"\n"
    row_end = b'}"\n'  # The labels come last. Inside a cell, the quote would be doubled.

    def __init__(self, context: SinkContext) -> None:
        super().__init__(context)
        self._to_terminal = self.target == STANDARD_OUTPUT and os.isatty(1)

    def format(self, batch: Batch) -> str:
        start = f"{self._cell(batch.source)},{self._cell(batch.run)},"
        file, labels = self._cell(batch.file), self._cell(labels_json(batch.labels))
        rows = spelt_rows(batch, self._cell, "NaN", "Infinity", "-Infinity")
        return "".join(
            [
                f"{start}{tag},{step},{wall_time},{value},{file},{offset},{ordinal},{crc},{labels}\n"
                for tag, step, wall_time, value, offset, ordinal, crc in rows
            ]
        )

    def torn_length(self, rest: bytes) -> int:
        # Another program may have saved the file with other quoting, so its rows must be told from a cut one.
        bare = _QUOTED.sub(lambda cell: b"_" * len(cell[0]), rest)
        start = bare.rfind(b"\n") + 1
        row = rest[start:]
        is_whole = (
            bare.count(b",", start) == _COMMAS_PER_ROW
            and row.count(b'"') % 2 == 0
            and row.endswith((b'}"', b"}"))
        )
        return 0 if is_whole else len(row)

    def _cell(self, text: str) -> str:
        if _NEEDS_APOSTROPHE.match(text):
            text = "'" + text
        if self._to_terminal:
            text = printable(text)
        return '"' + text.replace('"', '""') + '"'
