"""Points as rows of CSV and of JSON, the same in files and in the server's replies."""

import json
import re
from collections.abc import Iterable

from tbwatch.common.compiled import compiled_or_reference
from tbwatch.common.text import printable
from tbwatch.model import COLUMNS, Batch, labels_json

CSV_HEADER = ",".join(COLUMNS) + "\n"
NONFINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}  # By `repr`.

_QUOTED_NONFINITE = {text: f'"{name}"' for text, name in NONFINITE.items()}
# Text that already starts with an apostrophe gets one too, so that taking one off always restores it.
_NEEDS_APOSTROPHE = re.compile("['\t\r\n]|[\\s\0]*[-=+@\uff0d\uff1d\uff0b\uff20]")


def json_rows(batch: Batch) -> memoryview:
    start = f'{{"source":{json.dumps(batch.source)},"run":{json.dumps(batch.run)},"tag":'
    file, labels = json.dumps(batch.file), labels_json(batch.labels)
    joints = (
        ',"wall_time":', ',"value":', f',"file":{file},"byte_offset":', ',"ordinal":', ',"crc":',
        f',"labels":{labels}}}\n',
    )  # fmt: skip
    return _spell(
        batch, (f'{start}{json.dumps(tag)},"step":' for tag in batch.tags), joints, _QUOTED_NONFINITE
    )


def csv_rows(batch: Batch, *, for_terminal: bool = False) -> memoryview:
    """Rows that are safe to open in a spreadsheet."""

    def cell(text: str) -> str:
        if _NEEDS_APOSTROPHE.match(text):
            text = "'" + text
        if for_terminal:
            text = printable(text)
        return '"' + text.replace('"', '""') + '"'

    start = f"{cell(batch.source)},{cell(batch.run)},"
    joints = (",", ",", f",{cell(batch.file)},", ",", ",", f",{cell(labels_json(batch.labels))}\n")
    return _spell(batch, (f"{start}{cell(tag)}," for tag in batch.tags), joints, NONFINITE)


def _spell(
    batch: Batch, starts: Iterable[str], joints: Iterable[str], nonfinite: dict[str, str]
) -> memoryview:
    spell = compiled_or_reference(__name__).spell
    rows: memoryview = spell(batch, [*map(str.encode, starts)], [*map(str.encode, joints)], nonfinite)
    return rows
