"""The sink `csv:FILE`: one row per point, safe to open in a spreadsheet."""

import os
import re

from tbwatch.model import COLUMNS, Batch
from tbwatch.sinks.lines import LineSink
from tbwatch.sinks.protocol import STANDARD_OUTPUT, SinkContext
from tbwatch.sinks.rows import CSV_HEADER, csv_rows

_QUOTED = re.compile(rb'"[^"]*(?:"|\Z)')
_COMMAS_PER_ROW = len(COLUMNS) - 1


class CsvSink(LineSink):
    example = "csv:scalars.csv, or csv:- for standard output"
    header = CSV_HEADER.encode()
    row_end = b'}"\n'  # The labels come last. Inside a cell, the quote would be doubled.

    def __init__(self, context: SinkContext) -> None:
        super().__init__(context)
        self._to_terminal = self.target == STANDARD_OUTPUT and os.isatty(1)

    def format(self, batch: Batch) -> memoryview:
        return csv_rows(batch, for_terminal=self._to_terminal)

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
