"""The queries for the table of runs."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from tbwatch.analysis import table
from tbwatch.analysis.table import Column, Group, Row
from tbwatch.common.text import natural_order
from tbwatch.database import catalog
from tbwatch.database.connection import Connection
from tbwatch.model import HparamValue
from tbwatch.server import limits
from tbwatch.server import table_schemas as schemas
from tbwatch.server.groups import groups_of, keys_of
from tbwatch.server.pool import Pool
from tbwatch.server.refusals import refusals
from tbwatch.server.scope import Visible
from tbwatch.server.snapshot import Question, Shelf, Snapshot, Snapshots
from tbwatch.verdict import RunState

_RUN, _SOURCE, _STATE, _STEP, _LAST_WRITE = (
    Column("fixed", name) for name in ("run", "source", "state", "step", "last_write")
)
_MOST_KEYS = 30
_MOST_LABELS = 10
_LONGEST_CELL = 200


class TableQuestion(Question):
    column: list[str] | None = Field(
        None,
        max_length=limits.COLUMNS,
        description="`TAG`, `best(TAG)`, `min(TAG)` or `max(TAG)`, in place of the default tags. Repeat it "
        "for each, or leave it empty for none.",
    )
    sort: str | None = Field(
        None, description="Any column; a tag's best comes first. By default, running and then recent runs do."
    )
    reverse: bool = False
    limit: int = Field(100, ge=1, le=limits.TABLE_ROWS)
    offset: int = Field(0, ge=0, le=2**53)


class ChoiceQuestion(Question):
    search: str = Field("", description="Only tags and keys that have this in them, in any case.")
    limit: int = Field(100, ge=1, le=limits.LIST_ITEMS, description="Of each.")


def table_routes(pool: Pool, shelf: Shelf) -> APIRouter:
    router = APIRouter(prefix="/api/v1", responses=refusals(422))

    @router.get("/table", name="table")
    async def whole(ask: Annotated[TableQuestion, Query()], scope: Visible) -> schemas.Table:
        """By the rules of `tbwatch ls`. With over 100 runs in the store, it may be a few seconds old."""
        return await pool.read(lambda db: _table(db, shelf.of(scope), ask))

    @router.get("/table/choices")
    async def table_choices(ask: Annotated[ChoiceQuestion, Query()], scope: Visible) -> schemas.Choices:
        return await pool.read(lambda db: _choices(db, shelf.of(scope).take(db, [ask.filter]), ask))

    return router


def _table(db: Connection, snapshots: Snapshots, ask: TableQuestion) -> schemas.Table:
    texts = [ask.filter, ask.sort or "", *(ask.column or ())]
    snapshot = snapshots.take(db, texts)
    if not snapshot.rows:  # No column is wrong yet.
        ask = TableQuestion.model_validate({})
    if ask.column is None:
        tags = table.default_tags(snapshot.tags_of(db, snapshot.matches(db, ask).rows))
        snapshot = snapshot if snapshot.tags.issuperset(tags) else snapshots.take(db, [*texts, *tags])
        figures = [Column("last", tag) for tag in tags]
    else:
        figures = [snapshot.find("column", text, tags=True) for text in ask.column if text]
    rows, states, incidents = snapshot.matches(db, ask)
    sort = None if ask.sort is None else snapshot.find("sort", ask.sort)
    groups = groups_of(db, snapshot, ask)
    if ask.group_by:
        settings, more_keys = keys_of(snapshot, ask), 0
    else:
        keys = _keys(snapshot, ask, rows)
        settings, more_keys = keys[:_MOST_KEYS] + _labels(rows)[:_MOST_LABELS], len(keys[_MOST_KEYS:])
    if sort and (sort.is_tag or (sort.kind != "fixed" and not ask.group_by)):
        (figures if sort.is_tag else settings).append(sort)
    layout = _Layout(snapshot, settings, figures)

    page, total = slice(ask.offset, ask.offset + ask.limit), len(groups if ask.group_by else rows)
    runs = [] if ask.group_by else _sorted_runs(snapshot, rows, sort, reverse=ask.reverse)[page]
    names = {id(group): name for name, group in groups.items()}
    ordered = _sorted_groups([*groups.values()], sort, reverse=ask.reverse)

    def best(column: Column) -> HparamValue:
        return snapshot.once(("best", ask.key, column, *ask.group_by), lambda: _best(column, rows, ordered))

    return schemas.Table(
        columns=[layout.column(each, best(each)) for each in layout.ids],
        sort=layout.column(sort, None) if sort else None,
        runs=layout.runs(db, runs),
        groups=[layout.group(names[id(group)], group) for group in ordered[page]],
        total=total, next_offset=page.stop if page.stop < total else None,
        matching=len(rows), stored=len(snapshot.rows), more_keys=more_keys,
        states=states, incidents=incidents, now=time.time(),
    )  # fmt: skip


def _keys(snapshot: Snapshot, ask: Question, rows: Sequence[Row]) -> list[Column]:
    def find() -> list[Column]:
        if len(rows) == 1:  # What sets it apart from the others.
            keys = [key for key in table.default_keys(snapshot.rows) if key in rows[0].hparams]
        else:
            keys = table.default_keys(rows)
        return [Column("hparam", key) for key in keys]

    return snapshot.once(("keys", ask.key), find)


def _labels(rows: Sequence[Row]) -> list[Column]:
    counts = Counter(key for row in rows for key in row.labels)
    return [Column("label", key) for key, _ in counts.most_common()]


def _sorted_runs(snapshot: Snapshot, rows: list[Row], sort: Column | None, *, reverse: bool) -> list[Row]:
    if sort:
        return table.sorted_rows(rows, sort, sort.descends != reverse)
    # Running runs overtake each other with every write, so among themselves they go by name.
    running = [row for row in rows if snapshot.state_of(row) == RunState.RUNNING]
    others = [row for row in rows if snapshot.state_of(row) != RunState.RUNNING]
    return (running + table.sorted_rows(others, _LAST_WRITE))[:: -1 if reverse else 1]


def _sorted_groups(groups: list[Group], sort: Column | None, *, reverse: bool) -> list[Group]:
    if sort == _RUN:
        return sorted(groups, key=lambda group: len(group.rows), reverse=not reverse)
    return table.sorted_groups(groups, sort, sort.descends != reverse) if sort else groups


def _best(column: Column, rows: Sequence[Row], groups: Sequence[Group]) -> HparamValue:
    if not (column.is_tag and table.best_end(column.name) and len(groups or rows) > 1):
        return None
    if groups:
        return table.sorted_groups(groups, column)[0].summary(column).mean
    return column.value(table.sorted_rows(rows, column)[0])


class _Layout:
    """The columns of one reply, and how runs and groups fill them."""

    def __init__(self, snapshot: Snapshot, settings: Sequence[Column], figures: Sequence[Column]) -> None:
        self._snapshot = snapshot
        self.ids = {column: snapshot.columns.spell(column) for column in [*figures, *settings]}
        self._figures = {column: self.ids[column] for column in figures}
        self._settings = {column: self.ids[column] for column in settings}

    def column(self, column: Column, best: HparamValue) -> schemas.TableColumn:
        fields = {"id": self._snapshot.columns.spell(column), "descends": column.descends, "best": best}
        return schemas.TableColumn.model_validate(column._asdict() | fields)

    def runs(self, db: Connection, rows: Sequence[Row]) -> list[schemas.TableRun]:
        snapshot = self._snapshot
        ids = [snapshot.id_of(row) for row in rows]
        summaries = catalog.summaries(db, ids)
        standings = (
            snapshot.once("standings", lambda: catalog.standings(db, snapshot.in_scope)) if rows else {}
        )
        return [
            schemas.TableRun(
                source=row.source, run=row.run, place=snapshot.place_of(row), parts=snapshot.parts.names(own),
                state=row.state, reason=row.reason, host=standings[own].host if own in standings else None,
                step=row.step, last_write=row.last_write,
                incidents=Counter(each.kind for each in row.incidents),
                has_nonfinite=summaries[own].nonfinite_tags > 0,
                settings=self._settings_of(row),
                figures={
                    name: value
                    for column, name in self._figures.items()
                    if isinstance(value := column.value(row), float)
                },
            )
            for own, row in zip(ids, rows, strict=True)
        ]  # fmt: skip

    def group(self, name: str, group: Group) -> schemas.TableGroup:
        def summary(column: Column) -> schemas.Summary:
            return schemas.Summary(**group.summary(column)._asdict())

        return schemas.TableGroup(
            group=name, size=len(group.rows), diverged=group.diverged, step=summary(_STEP),
            states=Counter(map(self._snapshot.state_of, group.rows)),
            settings=self._settings_of(group.rows[0]),
            figures={name: summary(column) for column, name in self._figures.items()},
        )  # fmt: skip

    def _settings_of(self, row: Row) -> dict[str, str]:
        texts = {
            name: table.spelt(value)
            for column, name in self._settings.items()
            if (value := column.value(row)) is not None or column.name in row.hparams
        }
        return {
            name: text[:_LONGEST_CELL] + "…" * (len(text) > _LONGEST_CELL) for name, text in texts.items()
        }


def _choices(db: Connection, snapshot: Snapshot, ask: ChoiceQuestion) -> schemas.Choices:
    rows, word = snapshot.matches(db, ask).rows, ask.search.strip().lower()
    tags = sorted((tag for tag in snapshot.tags_of(db, rows) if word in tag.lower()), key=natural_order)
    keys = [*_keys(snapshot, ask, rows), *_labels(rows), _STATE, _SOURCE]
    return schemas.Choices(
        tags=[schemas.TagChoice(tag=tag, best=table.best_end(tag)) for tag in tags[: ask.limit]],
        keys=[
            schemas.KeyChoice.model_validate({"id": snapshot.columns.spell(key), "kind": key.kind})
            for key in keys
            if word in key.name.lower()
        ][: ask.limit],
    )
