"""Version 1 of the ingest format: gzip over JSON, with each column packed and in base64."""

import base64
import json
import math
import sys
import zlib
from array import array
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from tbwatch.analysis.informed import clipped
from tbwatch.model import NUMBER_COLUMNS, Batch, Hparams, Receipt, Rename
from tbwatch.verdict import Report

VERSION = 1
INGEST_PATH = "/api/v1/ingest"
PACKED_COLUMNS = {"tag_index": "i", **NUMBER_COLUMNS}
GZIP = 16 + zlib.MAX_WBITS  # How zlib is told to use gzip's framing.


class Contents(NamedTuple):
    """Of one request."""

    batches: Sequence[Batch] = ()
    receipt: Receipt | None = None
    report: Report | None = None
    hparams: Sequence[Hparams] = ()
    renames: Sequence[Rename] = ()


def encode(contents: Contents) -> bytes:
    batches, receipt, report, hparams, renames = contents
    verdicts = report and [clipped(verdict).as_json() for verdict in report.verdicts]
    optional = {
        "receipt": receipt and asdict(receipt),
        "report": report and report._asdict() | {"verdicts": verdicts},
        "hparams": list(map(_hparams_as_json, hparams)),
        "renames": [rename._asdict() for rename in renames],
    }
    more = "".join(f',"{name}":{json.dumps(part)}' for name, part in optional.items() if part).encode()
    body = b'{"version":%d,"batches":[%b]%b}' % (VERSION, b",".join(map(_encode_batch, batches)), more)
    return zlib.compress(body, level=1, wbits=GZIP)


def _hparams_as_json(sent: Hparams) -> dict[str, object]:
    wall_time = sent.wall_time if math.isfinite(sent.wall_time) else 0.0
    return sent._asdict() | {"labels": dict(sent.labels), "values": dict(sent.values), "wall_time": wall_time}


def _encode_batch(batch: Batch) -> bytes:
    fields = {name: getattr(batch, name) for name in ("source", "run", "file", "modified", "head")}
    start = json.dumps(fields | {"labels": dict(batch.labels), "tags": list(batch.tags)})[:-1]
    # Base64 needs no escapes, and the JSON encoder would look at every character for them.
    columns = (b',"%b":"%b"' % (name.encode(), _pack(getattr(batch, name))) for name in PACKED_COLUMNS)
    return b"".join([start.encode(), *columns, b"}"])


def _pack(column: "array[Any]") -> bytes:
    return base64.b64encode(_swapped_if_big_endian(column))


def unpack(text: str, typecode: str) -> "array[Any]":
    """Raises ValueError unless `text` is base64 of whole numbers of this type."""
    return _swapped_if_big_endian(array(typecode, base64.b64decode(text, validate=True)))


def _swapped_if_big_endian(column: "array[Any]") -> "array[Any]":
    if sys.byteorder == "big":
        column = column[:]
        column.byteswap()
    return column
