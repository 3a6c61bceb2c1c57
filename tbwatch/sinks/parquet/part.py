"""One Parquet file of the directory: its name, its columns, and what its footer says that it holds."""

import hashlib
import io
import json
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import google_crc32c
import numpy as np

from tbwatch.errors import RemoteError
from tbwatch.model import COLUMNS, NUMBER_COLUMNS, Batch, arrow_strings, labels_json
from tbwatch.sinks.options import import_extra
from tbwatch.sinks.parquet import keys
from tbwatch.storage.folder import Folder

pa = import_extra("pyarrow", "parquet", "pyarrow")
pq = import_extra("pyarrow.parquet", "parquet", "pyarrow")

NAME = re.compile(r"tbwatch-\d{8}T\d{6}Z-[0-9a-f]{24}\.parquet")

_FOOTER_KEY = b"tbwatch.stretches"
_USUAL_FOOTER = 1 << 16
_ROW_GROUP = 1 << 17
_LAST_SECOND = 253402300799  # Of the year 9999.
_TEXT = pa.dictionary(pa.int32(), pa.string())
_NUMBERS = {"q": pa.int64(), "d": pa.float64(), "I": pa.uint32(), "i": pa.int32()}
_SCHEMA = pa.schema(
    pa.field(name, _NUMBERS[NUMBER_COLUMNS[name]] if name in NUMBER_COLUMNS else _TEXT, nullable=False)
    for name in COLUMNS
)
_LAYOUT = {
    "store_schema": False,  # So that readers see plain text, and not a different dictionary in each file.
    "use_dictionary": [name for name in COLUMNS if name not in NUMBER_COLUMNS],
    # BYTE_STREAM_SPLIT would halve the floats, but Spark's usual reader does not know it.
    "column_encoding": dict.fromkeys(("step", "byte_offset"), "DELTA_BINARY_PACKED"),
    "compression": {name: "none" if name in ("wall_time", "value", "crc") else "snappy" for name in COLUMNS},
    "write_statistics": ["run", "wall_time"],  # By these, a query can pass over most files.
    "write_batch_size": 1 << 14,
    "memory_pool": pa.system_memory_pool(),  # Arrow's own clears far more pages than it uses.
}


class EventFile(NamedTuple):
    source: str
    run: str
    file: str

    @classmethod
    def of(cls, batch: Batch) -> "EventFile":
        return cls(batch.source, batch.run, batch.file)


class PartStretch(NamedTuple):
    """The next `rows` rows, which come from one event file."""

    file: EventFile
    first_offset: int
    last_offset: int
    rows: int


def encode(files: Mapping[EventFile, Sequence[Batch]]) -> tuple[str, bytes, list[PartStretch]]:
    """The name comes from the content, so an upload that lands after its time-out adds no second copy."""
    stretches = [
        PartStretch(file, *keys.offset_range(group), sum(map(len, group))) for file, group in files.items()
    ]
    batches = [batch for group in files.values() for batch in group]
    footer = _footer(stretches)
    data = _file(map(_table, _row_groups(batches)), footer)
    newest = time.gmtime(min(max(0, *(batch.modified for batch in batches)), _LAST_SECOND))
    digest = f"{hashlib.sha256(footer).hexdigest()[:16]}{google_crc32c.value(data):08x}"
    return f"tbwatch-{time.strftime('%Y%m%dT%H%M%SZ', newest)}-{digest}.parquet", data, stretches


def without(data: bytes, name: str, unwanted: Mapping[EventFile, keys.Keys]) -> bytes:
    """The part less the rows with these keys."""
    masks, stretches = [np.zeros(0, bool)], []
    for file, own in keys_in(data, name):
        masks.append(keys.are_new([unwanted[file]] if file in unwanted else [], own))
        if len(offsets := own[0, masks[-1]]):
            stretches.append(PartStretch(file, int(offsets.min()), int(offsets.max()), len(offsets)))
    with _naming_damage(name):
        whole = pq.ParquetFile(pa.BufferReader(data), read_dictionary=_LAYOUT["use_dictionary"])
        table = whole.read(use_threads=False).cast(_SCHEMA).filter(np.concatenate(masks))
    groups = (table.slice(start, _ROW_GROUP) for start in range(0, len(table), _ROW_GROUP))
    return _file(groups, _footer(stretches))


def read_stretches(folder: Folder, name: str, size: int) -> list[PartStretch]:
    """From the footer alone."""
    end = folder.read(name, max(0, size - _USUAL_FOOTER), size) if size else b""
    if size > (needed := int.from_bytes(end[-8:-4], "little") + 8) > len(end):
        end = folder.read(name, size - needed, size)
    with _naming_damage(name):
        return _stretches(pq.read_metadata(pa.BufferReader(end)))


def keys_in(data: bytes, name: str) -> Iterator[tuple[EventFile, keys.Keys]]:
    with _naming_damage(name):
        file = pq.ParquetFile(pa.BufferReader(data))
        table, stretches = file.read(keys.COLUMNS, use_threads=False), _stretches(file.metadata)
    every = np.array([np.from_dlpack(table[name].combine_chunks()) for name in keys.COLUMNS], np.int64)
    start = 0
    for stretch in stretches:
        yield stretch.file, every[:, start : start + stretch.rows]
        start += stretch.rows


def _footer(stretches: Sequence[PartStretch]) -> bytes:
    return json.dumps(stretches, separators=(",", ":")).encode()


def _file(row_groups: Iterable[Any], footer: bytes) -> bytes:
    output = io.BytesIO()
    with pq.ParquetWriter(output, _SCHEMA, **_LAYOUT) as writer:
        for table in row_groups:
            writer.write_table(table)
        writer.add_key_value_metadata({_FOOTER_KEY: footer})
    return output.getvalue()


def _stretches(footer: Any) -> list[PartStretch]:
    stretches = [
        PartStretch(EventFile(*file), *rest) for file, *rest in json.loads(footer.metadata[_FOOTER_KEY])
    ]
    if sum(stretch.rows for stretch in stretches) != footer.num_rows:
        raise ValueError("its rows were changed")
    return stretches


@contextmanager
def _naming_damage(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError):
        raise RemoteError(
            f"its file {name} is damaged, or was rewritten. Move it away, and to fill the gap from the logs, "
            "reset the sink",
            "damaged",
        ) from None


def _row_groups(batches: Sequence[Batch]) -> Iterator[Sequence[Batch]]:
    start = rows = 0
    for end, batch in enumerate(batches, 1):
        rows += len(batch)
        if rows >= _ROW_GROUP or end == len(batches):
            yield batches[start:end]
            start, rows = end, 0


def _table(batches: Sequence[Batch]) -> Any:
    lengths = [len(batch) for batch in batches]

    def numbers(column: Any, code: str) -> Any:
        return pa.Array.from_buffers(_NUMBERS[code], len(column), [None, pa.py_buffer(column)])

    def text(codes: Any, names: Mapping[str, int]) -> Any:
        return pa.DictionaryArray.from_arrays(numbers(codes, "i"), arrow_strings(pa, names), safe=False)

    def coded(texts: Sequence[str], names: dict[str, int]) -> Any:
        return np.array([names.setdefault(each, len(names)) for each in texts], np.int32)

    def per_batch(texts: Sequence[str]) -> Any:
        names: dict[str, int] = {}
        return text(coded(texts, names).repeat(lengths), names)

    tags: dict[str, int] = {}
    columns = {
        **{name: numbers(keys.column(batches, name), code) for name, code in NUMBER_COLUMNS.items()},
        **{name: per_batch([getattr(batch, name) for batch in batches]) for name in EventFile._fields},
        "labels": per_batch([labels_json(batch.labels) for batch in batches]),
        "tag": text(np.concatenate([coded(b.tags, tags).take(b.tag_index) for b in batches]), tags),
    }
    return pa.Table.from_arrays([columns[name] for name in COLUMNS], schema=_SCHEMA)
