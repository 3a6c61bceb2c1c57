"""The replies about the table of runs and its groups."""

from typing import Literal

from pydantic import BaseModel, Field

from tbwatch.server.schemas import Incident, Number
from tbwatch.verdict import Kind, RunState


class TableColumn(BaseModel):
    id: str = Field(description="As `filter`, `sort`, `column` and `group_by` take it.")
    kind: Literal["fixed", "hparam", "label", "last", "min", "max"] = Field(
        description="The last three are figures of a tag's curve."
    )
    name: str
    descends: bool = Field(description="Whether `sort` puts the highest first.")
    best: Number | None = Field(description="Of all that match, if the tag's name says which end is best.")


class RunName(BaseModel):
    source: str
    run: str


class TableRun(RunName):
    place: str = Field(description="The part of its source that is shown, and that a filter's words match.")
    parts: list[str] = Field(description="The runs that hold its curves, such as Keras's `validation`.")
    state: RunState | None = Field(description="Null if no watcher has judged it.")
    reason: str | None
    host: str | None
    step: int | None
    last_write: float | None
    incidents: dict[Kind, int]
    has_nonfinite: bool = Field(description="Whether a tag's latest value is NaN or infinite.")
    settings: dict[str, str] = Field(description="By column: hyperparameters and labels, as text, cut short.")
    figures: dict[str, Number] = Field(description="By column.")


class Summary(BaseModel):
    mean: Number = Field(description="Of the finite values.")
    spread: Number = Field(description="Their sample standard deviation; NaN for fewer than two.")
    runs: int = Field(description="How many have a value, finite or not.")
    nonfinite: int


class TableGroup(BaseModel):
    group: str = Field(description="Its name, such as `lr=0.1 hidden=16`.")
    size: int
    states: dict[str, int]
    diverged: int = Field(description="How many of its runs diverged or turned NaN.")
    settings: dict[str, str]
    step: Summary
    figures: dict[str, Summary]


class Table(BaseModel):
    columns: list[TableColumn] = Field(description="Beyond the name, state, step and last write.")
    sort: TableColumn | None
    runs: list[TableRun] = Field(description="Empty with `group_by`.")
    groups: list[TableGroup]
    total: int = Field(description="How many runs or groups there are on all pages.")
    next_offset: int | None
    matching: int = Field(description="How many runs match.")
    stored: int = Field(description="How many runs there are in all.")
    more_keys: int = Field(description="How many more hyperparameters differ than there are columns for.")
    states: dict[str, int] = Field(
        description="What `matching` would be with each `state`, unless that is 0."
    )
    incidents: dict[str, int] = Field(description="The same for each `incident` but `nan`.")
    now: float = Field(description="The server's clock.")


class TagChoice(BaseModel):
    tag: str
    best: Literal["min", "max"] | None


class KeyChoice(BaseModel):
    id: str
    kind: Literal["fixed", "hparam", "label"]


class Choices(BaseModel):
    """Of the runs that match."""

    tags: list[TagChoice]
    keys: list[KeyChoice] = Field(description="What they can be grouped by.")


class GroupFacts(BaseModel):
    size: int
    versions: dict[str, str] = Field(description="By tag: a text that changes whenever the band may have.")
    incidents: list[Incident] = Field(description="Its runs' first 100.")


class GroupRun(RunName):
    tag: str | None = Field(description="With `source` and `run`, where the asked tag's points are stored.")


class GroupRuns(BaseModel):
    runs: list[GroupRun]
    next_offset: int | None


class Band(BaseModel):
    """The mean of a group's curves, as columns. Each is read at the steps that any of them has."""

    total: int = Field(description="How many steps these were picked from.")
    step: list[int]
    mean: list[Number] = Field(description="Of the finite values; NaN if there is none.")
    spread: list[Number] = Field(description="Their sample standard deviation; NaN for fewer than two.")
    smoothed_mean: list[Number]
    smoothed_spread: list[Number]
    count: list[int] = Field(description="How many runs have a value there, finite or not.")
    nonfinite: list[int]
    breaks: list[int] = Field(description="Where over a tenth of the runs in the mean have come or gone.")
    notes: list[str] = Field(description="Sentences on runs that are missing, differ in steps, or diverged.")
