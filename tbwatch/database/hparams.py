"""Each run's hyperparameters, as one JSON object, and the folders that are part of the run.

A row for each key would make two million rows of a large sweep, to write and to read for every table.
"""

import hashlib
import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from tbwatch.database import catalog, prune, rows
from tbwatch.database.connection import Connection
from tbwatch.database.run_views import IS_LISTED
from tbwatch.database.sources import Sources
from tbwatch.model import Hparams, HparamValue, Receipt, RunKey, labels_json

Values = Mapping[str, HparamValue]

_AT_ONCE = 200
_FROM = "FROM tbwatch_runs AS runs JOIN tbwatch_hparams ON run_id = runs.id"


class HparamRow(NamedTuple):
    source: str
    run: str
    key: str
    value: HparamValue


def store_hparams(db: Connection, sent: Sequence[Hparams], receipt: Receipt | None) -> None:
    """They list a run, unless it is pruned. Then they wait for its return."""
    new = {(each.source, each.run): each for each in sent}
    labels_ids = rows.labels_ids(db, (labels_json(each.labels) for each in new.values()))
    runs = rows.locked_runs(db, new)
    unlisted = {name for name, run in runs.items() if run.labels_id is None}
    listed = [
        (runs[name].id, labels_ids[labels_json(new[name].labels)])
        for name in unlisted - prune.among(db, unlisted, receipt)
        if new[name].values or new[name].folders
    ]
    db.change_each("UPDATE tbwatch_runs SET labels_id = ? WHERE id = ?", (each[::-1] for each in listed))
    db.change_each(rows.USE_LABELS, listed)
    for table in ("hparams", "folders"):
        db.change_each(f"DELETE FROM tbwatch_{table} WHERE run_id = ?", ((run.id,) for run in runs.values()))
    db.change_each(
        "INSERT INTO tbwatch_hparams VALUES (?, ?, ?, ?)",
        ((runs[name].id, *_as_row(each)) for name, each in new.items() if each.values),
    )
    db.change_each(
        "INSERT INTO tbwatch_folders VALUES (?, ?, ?)",
        (
            (runs[name].id, *folder)
            for name, each in new.items()
            for folder in enumerate(dict.fromkeys(each.folders))
        ),
    )
    for name in unlisted:
        if not new[name].values:
            rows.drop_if_unused(db, runs[name])


def version(db: Connection) -> tuple[int, int]:
    """Another whenever a run's hyperparameters are, also in another store."""
    ((count, total),) = db.rows("SELECT count(*), coalesce(sum(digest), 0) FROM tbwatch_hparams")
    return count, int(total)


class Cache:
    """The mappings of the last call. One that has not changed is the same object. For any thread."""

    def __init__(self) -> None:
        self._known: dict[RunKey, tuple[int, Values]] = {}
        self._lock = threading.Lock()

    def by_run_id(self, db: Connection, source: Sources) -> dict[int, Values]:
        where, names = catalog.matching({"source": source})
        stored = db.rows(f"SELECT run_id, digest, source, name {_FROM} WHERE {where}", *names)
        with self._lock:
            known = self._known
            changed = [row for row in stored if known.get(row[2:], (None,))[0] != row[1]]
            for row, values in zip(changed, _load(db, [row[0] for row in changed]), strict=True):
                known[row[2:]] = row[1], values
            for gone in known.keys() - {row[2:] for row in stored}:
                del known[gone]
            return {row[0]: known[row[2:]][1] for row in stored}


def page(
    db: Connection, source: Sources, run: str | None, key: str | None, limit: int, offset: int
) -> list[HparamRow]:
    """By source and run. Runs before the page are passed over by their sizes, unless a key is wanted."""
    where, names = catalog.of_runs(db, source, run)
    query = f"SELECT run_id, source, name, size {_FROM} WHERE {where} AND {IS_LISTED} ORDER BY source, name"
    stored, first = db.rows(query, *names), 0
    while key is None and first < len(stored) and stored[first][3] <= offset:
        offset, first = offset - stored[first][3], first + 1
    found = (
        HparamRow(row[1], row[2], each, values[each])
        for row, values in zip(stored[first:], _load(db, [row[0] for row in stored[first:]]), strict=True)
        for each in (values if key is None else values.keys() & {key})
    )
    return list(islice(found, offset, offset + limit))


def _as_row(sent: Hparams) -> tuple[int, int, str]:
    """The digest is short enough for the sum of millions."""
    text = json.dumps(
        dict(sent.values), sort_keys=True, ensure_ascii=False, allow_nan=False, separators=(",", ":")
    )
    digest = hashlib.blake2b(f"{sent.source}\0{sent.run}\0{text}".encode(), digest_size=5).digest()
    return int.from_bytes(digest), len(sent.values), text


def _load(db: Connection, run_ids: Sequence[int]) -> Iterator[Values]:
    """Many are parsed as one document, so that they share their keys in memory."""
    query = "SELECT run_id, json FROM tbwatch_hparams WHERE run_id IN ({})"
    for start in range(0, len(run_ids), _AT_ONCE):
        part = run_ids[start : start + _AT_ONCE]
        texts: dict[int, str] = dict(db.rows_among(query, part))
        yield from json.loads(f"[{','.join(map(texts.__getitem__, part))}]")
