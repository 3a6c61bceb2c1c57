"""The bodies of requests and replies. The OpenAPI document is made from these."""

import math
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, TypeAdapter, WithJsonSchema

from tbwatch.model import HparamValue
from tbwatch.server import limits
from tbwatch.sinks.rows import NONFINITE
from tbwatch.verdict import MOST_INCIDENTS, Kind, RunState

_Spelt = float | Literal["NaN", "Infinity", "-Infinity"]


def _spell(number: float) -> float | str:
    return number if math.isfinite(number) else NONFINITE[repr(number)]


Number = Annotated[float, PlainSerializer(_spell, return_type=_Spelt)]
# The same for a model that has pydantic spell them, which is much quicker over thousands.
ChartNumber = Annotated[float, WithJsonSchema(TypeAdapter(_Spelt).json_schema())]
_Step = Annotated[int, Field(ge=-(2**63), lt=2**63)]
_Time = Annotated[float, Field(allow_inf_nan=False)]
_Name = Annotated[str, Field(max_length=limits.NAME_LENGTH)]


def _packed(kind: str, meaning: str) -> Any:
    description = f"{meaning} Little-endian {kind}, one per point, in base64."
    return Field(description=description, json_schema_extra={"contentEncoding": "base64"})


class WireBatch(BaseModel):
    """Points from one part of one event file, in the order of writing: (byte_offset, ordinal) rises.

    A point's key is (source, run, file, byte_offset, crc, ordinal).
    """

    model_config = ConfigDict(strict=True)

    source: _Name
    run: _Name
    file: str = Field(max_length=limits.NAME_LENGTH, description="The event file's base name.")
    modified: float = Field(allow_inf_nan=False, description="When the file was last written; Unix seconds.")
    head: int | None = Field(
        None, ge=0, lt=2**32, description="Its first record's checksum. Another means that it was replaced."
    )
    labels: dict[str, str] = Field(fail_fast=True)
    tags: list[str] = Field(fail_fast=True, json_schema_extra={"uniqueItems": True})
    tag_index: str = _packed("int32", "Which of `tags`, from 0.")
    step: str = _packed("int64", "The step.")
    wall_time: str = _packed("float64", "The trainer's clock, in Unix seconds.")
    value: str = _packed("float64", "The scalar. It may be NaN or infinite.")
    byte_offset: str = _packed("int64", "Where the record starts in the file.")
    ordinal: str = _packed("uint32", "The value's place among the record's values.")
    crc: str = _packed("uint32", "The record's payload checksum, as stored.")


class Receipt(BaseModel):
    """Lets a watcher learn that the database was restored. With it, pruned runs also stay pruned."""

    model_config = ConfigDict(strict=True)

    watcher: str = Field(max_length=64, description="Random, and the same for as long as its cursors last.")
    writes: int = Field(ge=0, le=2**53, description="The last reply's `writes`.")
    was_reset: bool = Field(
        False,
        description="It brings back runs that were pruned before its first write, and relabels repeats.",
    )
    starts_over: bool = Field(
        False, description="It has dropped its cursors, so the store may take its count."
    )


class WireIncident(BaseModel):
    """Within its run, it is known by its kind and step."""

    model_config = ConfigDict(strict=True)

    kind: Kind
    tag: str
    step: _Step
    message: str
    wall_time: _Time | None
    is_news: bool = Field(False, description="Whether `serve --notify` should tell of it.")


class WireVerdict(BaseModel):
    """All that a watcher says of a run. It replaces what that watcher said before."""

    model_config = ConfigDict(strict=True)

    source: _Name
    run: _Name
    labels: dict[str, str] = Field(fail_fast=True)
    state: RunState
    reason: str = Field(description="A sentence.")
    evidence: Literal[0, 1, 2, 3] = Field(
        description="What it rests on: 0 nothing, 1 the files, 2 the process or its pod, 3 an exit status."
    )
    step: _Step | None
    last_write: _Time | None
    host: str
    start: str = Field(max_length=limits.NAME_LENGTH, description="The name of its newest training file.")
    is_news: bool = Field(description="Whether `serve --notify` should tell of the state.")
    incidents: list[WireIncident] = Field([], fail_fast=True, max_length=MOST_INCIDENTS * len(Kind))


class WireReport(BaseModel):
    """The verdicts that have changed. With none, it says that the watcher is still there."""

    model_config = ConfigDict(strict=True)

    watcher: str = Field(max_length=64, description="As in its receipt.")
    verdicts: list[WireVerdict] = Field(fail_fast=True, max_length=limits.VERDICTS)
    valid_for: float = Field(
        gt=0,
        allow_inf_nan=False,
        description="With no other report for that many seconds, its running runs are silent.",
    )
    is_watching: bool = Field(description="If false, nobody is told of that silence.")


class WireHparams(BaseModel):
    """All of a run's hyperparameters. They replace those that it had."""

    model_config = ConfigDict(strict=True)

    source: _Name
    run: _Name
    labels: dict[str, str] = Field(fail_fast=True)
    wall_time: _Time = Field(0, description="When they were first written, in Unix seconds; 0 if unknown.")
    values: dict[_Name, bool | _Step | _Time | _Name | None] = Field(
        fail_fast=True, max_length=limits.HPARAM_KEYS
    )
    folders: list[_Name] = Field(
        [],
        fail_fast=True,
        max_length=limits.HPARAM_KEYS,
        description="The runs below it that are part of it and are not listed, the oldest first.",
    )


class WireRename(BaseModel):
    """The run `old` is dropped if the run `new` is stored with all of its points. Else both stay."""

    model_config = ConfigDict(strict=True)

    source: _Name
    old: _Name
    new: _Name


class Ingest(BaseModel):
    """Fields that a server does not know are ignored."""

    model_config = ConfigDict(strict=True)

    version: Literal[1]
    batches: list[WireBatch] = Field(
        fail_fast=True, max_length=limits.BATCHES, description="May be empty, to check the address and token."
    )
    receipt: Receipt | None = None
    report: WireReport | None = None
    hparams: list[WireHparams] = Field([], fail_fast=True, max_length=limits.VERDICTS)
    renames: list[WireRename] = Field([], fail_fast=True, max_length=limits.VERDICTS)


class Stored(BaseModel):
    points: int = Field(description="How many points the request held. All are now stored durably.")
    store_id: str | None = Field(None, description="When this changes, a watcher sends everything again.")
    writes: int | None = Field(
        None,
        description="How many writes the store has of the receipt's watcher. If that is fewer than the "
        "receipt says, nothing was stored, and the watcher sends everything again.",
    )
    pruned: int = Field(
        default=0, description="How many of the points were left out, since their runs are pruned."
    )
    hparams: int | None = Field(
        None,
        description="How many entries the request's `hparams` held. While replies lack this, a watcher "
        "keeps hyperparameters back.",
    )
    gather_for: float = Field(
        default=0,
        description="A busy server's wish: that the next few points wait this many seconds for more. "
        "A watcher grants up to 2.",
    )


class Store(BaseModel):
    created: str | None = Field(
        description="Where the database is, if this server had to make it; else null."
    )


class Problem(BaseModel):
    detail: str = Field(description="The cause and the remedy.")


class _Paged(BaseModel):
    next_offset: int | None = Field(description="The `offset` of the next page; null on the last.")


class Source(BaseModel):
    source: str
    runs: int
    last_write: float | None


class Sources(_Paged):
    sources: list[Source]


class Run(BaseModel):
    source: str
    run: str
    labels: dict[str, str] = Field(description="Those that came last.")
    last_write: float | None = Field(description="By the event files' clock, in Unix seconds.")
    last_step: int | None = Field(description="The latest step that most tags of its newest file share.")
    tags: int
    nonfinite_tags: int = Field(description="How many of its tags' latest values are NaN or infinite.")
    state: RunState | None = Field(description="Null if no watcher has judged it.")
    reason: str | None = Field(description="A sentence on why it is in that state.")
    host: str | None = Field(description="The trainer's, from its file's name.")
    incidents: dict[Kind, int] = Field(description="How many it has, of each kind that it has.")


class Runs(_Paged):
    runs: list[Run]
    total: int = Field(description="How many runs match, on all pages.")
    now: float = Field(description="The server's clock.")
    states: dict[str, int] = Field(description="What `total` would be with each `state`, unless that is 0.")
    incidents: dict[str, int] = Field(description="The same for each `incident`.")


class Incident(BaseModel):
    source: str
    run: str
    kind: Kind
    tag: str = Field(description="Empty for a restart loop.")
    step: int
    message: str = Field(description="A sentence with the numbers.")
    wall_time: float | None


class Incidents(_Paged):
    incidents: list[Incident]


class Hparam(BaseModel):
    source: str
    run: str
    key: str
    value: HparamValue


class Hparams(_Paged):
    hparams: list[Hparam]


class Tags(_Paged):
    tags: list[str]


class _Scalar(BaseModel):
    source: str
    run: str
    tag: str
    step: int
    wall_time: Number
    value: Number


class LatestValue(_Scalar):
    revision: int = Field(description="Changes whenever the series or its curve does.")
    hidden: int = Field(description="How many of the series' points `curves` leaves out.")


class Latest(_Paged):
    latest: list[LatestValue]


class Point(_Scalar):
    file: str
    byte_offset: int
    ordinal: int
    crc: int
    labels: dict[str, str]


class _OfView(BaseModel):
    hidden: int = Field(description="How many points this view leaves out, in the whole series.")


class Points(_OfView):
    points: list[Point]
    next: str | None = Field(description="The `after` of the next page; null on the last.")


class Sampled(_OfView):
    """Points that were really written, as columns: by step in `curves`, and else in the order of writing."""

    model_config = ConfigDict(ser_json_inf_nan="strings")

    total: int = Field(description="How many points they were picked from.")
    step: list[int]
    wall_time: list[ChartNumber]
    value: list[ChartNumber]
    count: list[int] = Field(description="Each point stands for itself and those left out before it.")
    mean: list[ChartNumber] = Field(description="Of the finite values among those; for smoothing.")
    breaks: list[int] = Field(
        description="Which points begin another stretch, so that no line leads to them."
    )
