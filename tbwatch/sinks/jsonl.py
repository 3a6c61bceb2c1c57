"""The sink `jsonl:FILE`: one JSON object per point."""

import json

from tbwatch.model import Batch
from tbwatch.sinks.lines import LineSink
from tbwatch.sinks.rows import json_rows

_ROW_START = b'{"source":'


class JsonlSink(LineSink):
    example = "jsonl:scalars.jsonl, or jsonl:- for standard output"
    row_end = b"\n"

    def format(self, batch: Batch) -> memoryview:
        return json_rows(batch)

    def torn_length(self, rest: bytes) -> int:
        # A power cut can leave zeros. Anything else that does not start like a row is someone else's.
        if not _ROW_START.startswith(rest.rstrip(b"\0")[: len(_ROW_START)]):
            return 0
        try:
            json.loads(rest)
        except ValueError:
            return len(rest)
        return 0
