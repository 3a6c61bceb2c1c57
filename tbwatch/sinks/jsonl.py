"""The sink `jsonl:FILE`: one JSON object per point."""

import json

from tbwatch.model import Batch, labels_json
from tbwatch.sinks.lines import LineSink, spelt_rows

_ROW_START = b'{"source":'


class JsonlSink(LineSink):
    example = "jsonl:scalars.jsonl, or jsonl:- for standard output"
    row_end = b"\n"

    def format(self, batch: Batch) -> str:
        start = f'{{"source":{json.dumps(batch.source)},"run":{json.dumps(batch.run)},"tag":'
        file, labels = json.dumps(batch.file), labels_json(batch.labels)
        rows = spelt_rows(batch, json.dumps, '"NaN"', '"Infinity"', '"-Infinity"')
        return "".join(
            [
                f'{start}{tag},"step":{step},"wall_time":{wall_time},"value":{value},"file":{file},'
                f'"byte_offset":{offset},"ordinal":{ordinal},"crc":{crc},"labels":{labels}}}\n'
                for tag, step, wall_time, value, offset, ordinal, crc in rows
            ]
        )

    def torn_length(self, rest: bytes) -> int:
        # A power cut can leave zeros. Anything else that does not start like a row is someone else's.
        if not _ROW_START.startswith(rest.rstrip(b"\0")[: len(_ROW_START)]):
            return 0
        try:
            json.loads(rest)
        except ValueError:
            return len(rest)
        return 0
