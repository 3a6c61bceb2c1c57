"""The values that pass between the layers."""

from __future__ import annotations

import importlib
import json
import re
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, compress
from typing import TYPE_CHECKING, Any, NamedTuple

from tbwatch.common.text import as_unicode

if TYPE_CHECKING:
    import pandas
    import pyarrow

COLUMNS = (
    "source", "run", "tag", "step", "wall_time", "value", "file", "byte_offset", "ordinal", "crc", "labels",
)  # fmt: skip
NUMBER_COLUMNS = {"step": "q", "wall_time": "d", "value": "d", "byte_offset": "q", "ordinal": "I", "crc": "I"}

RunKey = tuple[str, str]  # Source and run.
HparamValue = str | int | float | bool | None

UNSURE = "?"
CLOCK_SKEW = 86400.0  # A wall time further ahead than this is absurd.

_TIME_NAMED = re.compile(r"(?:^|/)\d{10}\.\d{1,9}$")


class FileInfo(NamedTuple):
    """An event file as a listing saw it."""

    path: str  # Relative to the log directory, with "/".
    size: int
    version: str  # A new one means only "look again". It ends in UNSURE while it may yet change by itself.
    modified: float  # By the store's clock.

    @property
    def directory(self) -> str:
        return parent(self.path)

    @property
    def run(self) -> str:
        return run_name(self.directory)

    @property
    def name(self) -> str:
        return as_unicode(self.path.rpartition("/")[2])


def parent(path: str) -> str:
    """The directory of a path below a log directory, or the empty path at the top."""
    return path.rpartition("/")[0]


def run_name(directory: str) -> str:
    return as_unicode(directory) or "."


def possible_owner(run: str) -> str | None:
    """The run above, if this one is named as `add_hparams` names its folders."""
    return run_name(parent(run)) if _TIME_NAMED.search(run) else None


class Cursor(NamedTuple):
    """One sink's place in one file. Every record before `offset` is delivered."""

    offset: int = 0
    anchor: bytes = b""  # The four checksum bytes before `offset`.
    head: bytes = b""  # The first record's checksum; empty if the file starts with damage.
    size: int = 0  # The file's size when it was last seen with that head.
    version: str = ""  # Its version then, but only if all that could be read was read.
    digest: int | None = 0  # Of the records before `offset`. None in a cursor from an older state.
    hole: int | None = None  # Where zeros were last skipped. NFS may yet fill them in.
    has_left_out: bool = False  # Values were passed for want of a declaration.

    @property
    def needs_recheck(self) -> bool:
        """Whether bytes before `offset` were seen to be missing or different. A size below it says so."""
        return self.size < self.offset

    def has_read(self, file: FileInfo) -> bool:
        return self.size == file.size and self.version == file.version

    def aware_of(self, head: bytes, size: int) -> Cursor:
        """Knowing that a file with this head had this size, so that its replacement shows as a loss."""
        is_same_file = head == self.head or not (self.offset or self.head)
        if head and is_same_file and size > self.size and not self.needs_recheck:
            return self._replace(head=head, size=size, version="")
        return self


@dataclass
class Receipt:
    """How many of a watcher's writes a store has confirmed. It is saved with the cursors."""

    watcher: str  # Random, for one sink of one state.
    writes: int = 0
    was_reset: bool = False
    starts_over: bool = False  # Its cursors are gone, so the store may take this count as its own.


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Batch:
    """Scalars from one part of one event file, in the order of writing, as columns of equal length.

    Point `i` has the tag `tags[tag_index[i]]` and the key
    `(source, run, file, byte_offset[i], crc[i], ordinal[i])`. Treat every field as read-only.
    """

    source: str
    run: str
    file: str
    modified: float
    labels: Mapping[str, str]
    tags: Sequence[str]
    tag_index: array[int]
    step: array[int]
    wall_time: array[float]
    value: array[float]
    byte_offset: array[int]
    ordinal: array[int]
    crc: array[int]
    head: int | None = None  # The checksum of the file's first record, which tells one content from another.
    file_size: int = 0  # As it was listed, which tells a file that grows from one that is read in parts.

    def __len__(self) -> int:
        return len(self.step)

    def __repr__(self) -> str:
        return f"<Batch of {len(self)} points, run={self.run!r}, file={self.file!r}>"

    def to_arrow(self) -> pyarrow.Table:
        """The points as an Arrow table. Numbers are not copied, and text is dictionary-encoded."""
        pa = import_extra("pyarrow", extra="arrow")
        types = {"q": pa.int64(), "d": pa.float64(), "I": pa.uint32(), "i": pa.int32()}

        def numbers(column: array[Any], typecode: str) -> Any:
            return pa.Array.from_buffers(types[typecode], len(self), [None, pa.py_buffer(column)])

        def text(codes: array[int], names: Sequence[str]) -> Any:
            return pa.DictionaryArray.from_arrays(numbers(codes, "i"), arrow_strings(pa, names))

        return pa.table(self._columns(numbers, text))

    def to_pandas(self) -> pandas.DataFrame:
        """The points as a data frame, with text as categories."""
        pd = import_extra("pandas", extra="pandas")
        np = importlib.import_module("numpy")

        def text(codes: array[int], names: Sequence[str]) -> Any:
            return pd.Categorical.from_codes(np.frombuffer(codes, "i"), names)

        return pd.DataFrame(self._columns(np.frombuffer, text))

    def _columns(
        self,
        numbers: Callable[[array[Any], str], Any],
        text: Callable[[array[int], Sequence[str]], Any],
    ) -> dict[str, Any]:
        zeros = array("i", [0]) * len(self)
        constants = {
            "source": self.source,
            "run": self.run,
            "file": self.file,
            "labels": labels_json(self.labels),
        }
        columns = {name: text(zeros, [constant]) for name, constant in constants.items()}
        columns["tag"] = text(self.tag_index, self.tags)
        columns |= {name: numbers(getattr(self, name), code) for name, code in NUMBER_COLUMNS.items()}
        return {name: columns[name] for name in COLUMNS}


class Config(NamedTuple):
    """The hyperparameters in one event, or in one file beside the event files. Secrets are blanked."""

    tag: str  # Of a text summary. Empty for TensorBoard's hparams plugin, and for a file.
    wall_time: float | None  # None for a file.
    values: Mapping[str, HparamValue]


class Hparams(NamedTuple):
    """All of a run's hyperparameters. They replace any that came before."""

    source: str
    run: str
    labels: Mapping[str, str]
    wall_time: float
    values: Mapping[str, HparamValue]
    folders: Sequence[str] = ()  # The runs that `add_hparams` made below it, which are part of it.


class Rename(NamedTuple):
    """A run's files are gone, and all of them are in a new run."""

    source: str
    old: str
    new: str


def join_batches(batches: Sequence[Batch]) -> Batch:
    """One batch from several of one file."""
    if len(batches) == 1:
        return batches[0]
    tags: dict[str, int] = {}
    tag_index = array("i")
    numbers: dict[str, Any] = {name: array(code) for name, code in NUMBER_COLUMNS.items()}
    for batch in batches:
        renumbered = [tags.setdefault(tag, len(tags)) for tag in batch.tags]
        tag_index.extend(map(renumbered.__getitem__, batch.tag_index))
        for name, column in numbers.items():
            column.extend(getattr(batch, name))
    return replace(batches[-1], tags=list(tags), tag_index=tag_index, **numbers)


def select_tags(batch: Batch, wanted: Callable[[str], bool]) -> Batch:
    """The batch with only the points whose tag is wanted."""
    keep = [wanted(tag) for tag in batch.tags]
    if all(keep):
        return batch
    return _select(batch, bytes(map(keep.__getitem__, batch.tag_index)))


def without_points_of(batch: Batch, other: Batch) -> Batch:
    """Both are of one file."""
    had = set(zip(other.byte_offset, other.ordinal, strict=True))
    return _select(batch, bytes(key not in had for key in zip(batch.byte_offset, batch.ordinal, strict=True)))


def slice_batch(batch: Batch, start: int, stop: int) -> Batch:
    """The points from `start` up to `stop`, with only the tags that they use."""
    if start == 0 and stop >= len(batch):
        return batch
    numbers = {name: getattr(batch, name)[start:stop] for name in NUMBER_COLUMNS}
    return _with_points(batch, batch.tag_index[start:stop], numbers)


def _select(batch: Batch, mask: bytes) -> Batch:
    numbers = {
        name: array(code, compress(getattr(batch, name), mask)) for name, code in NUMBER_COLUMNS.items()
    }
    return _with_points(batch, list(compress(batch.tag_index, mask)), numbers)


def _with_points(batch: Batch, tag_index: Sequence[int], numbers: Mapping[str, Any]) -> Batch:
    renumbered = {old: new for new, old in enumerate(dict.fromkeys(tag_index))}
    return replace(
        batch,
        tags=[batch.tags[old] for old in renumbered],
        tag_index=array("i", map(renumbered.__getitem__, tag_index)),
        **numbers,
    )


def labels_json(labels: Mapping[str, str]) -> str:
    """The one spelling of a set of labels in every stored format."""
    return json.dumps(dict(labels), sort_keys=True, separators=(",", ":")) if labels else "{}"


def arrow_strings(pa: Any, names: Iterable[str]) -> Any:
    """As `pyarrow.array` would make them, but that imports pandas, which takes longer than most backfills."""
    encoded = [name.encode() for name in names]
    offsets = array("i", accumulate(map(len, encoded), initial=0))
    return pa.StringArray.from_buffers(len(encoded), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {module}, from tbwatch's extra '{extra}'. Run: pip install {module}", name=module
        ) from error
