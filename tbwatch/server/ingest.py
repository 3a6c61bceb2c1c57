"""POST /api/v1/ingest: checks a whole request, and then stores it in one transaction."""

import time
import zlib
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from itertools import compress
from typing import Any

import anyio
import numpy as np
from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.routing import APIRoute
from prometheus_client import Counter
from pydantic import ValidationError
from starlette.requests import ClientDisconnect

from tbwatch.database import reports
from tbwatch.database.connection import Connection
from tbwatch.database.together import Heartbeat, LiveWrite
from tbwatch.database.write import Written, write
from tbwatch.errors import StoreWentBack
from tbwatch.model import Batch, Hparams, Receipt, Rename, select_tags
from tbwatch.server import limits, schemas
from tbwatch.server.clients import ServedClient
from tbwatch.server.commits import Commits
from tbwatch.server.guards import BEARER, SiteGuard, TokenGuard
from tbwatch.server.pace import Pace
from tbwatch.server.pool import Pool
from tbwatch.server.refusals import describe, refusals
from tbwatch.server.room import UploadLane
from tbwatch.server.scope import OutOfScope, Scope
from tbwatch.sinks.stats import wire
from tbwatch.telemetry.tally import Tally
from tbwatch.verdict import Report, Verdict

_LEAST_CHUNK = 4 << 10
# Unpacked: some thousand points. So few are checked on the event loop, and may share a commit.
_SMALL = 64 << 10
_SPLIT = "Send fewer points at once."
_LONG_LABELS = f"labels: have over {limits.NAME_LENGTH:,} characters. Shorten them"
_NO_VALUE = f"Must be a finite number, a boolean, null, or text of up to {limits.NAME_LENGTH:,} characters"
_BODY = {
    "required": True,
    "description": (
        f"Up to {limits.BODY_BYTES >> 20} MiB as sent, and {limits.UNPACKED_BYTES >> 20} MiB unpacked. "
        "tbwatch sends it with `Content-Encoding: gzip`."
    ),
    "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Ingest"}}},
}


def ingest_routes(
    pool: Pool, site: SiteGuard, writing: TokenGuard, overload: Tally, received: Counter
) -> APIRouter:
    class DirectRoute(APIRoute):
        """FastAPI only describes it. Solving dependencies would cost as much as storing a live write."""

        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            async def handle(request: Request) -> Response:
                await site(request)
                await writing(request, await BEARER(request))
                return Response((await ingest(request)).model_dump_json(), media_type="application/json")

            return handle

    router = APIRouter(
        route_class=DirectRoute, dependencies=[Depends(BEARER)], responses=refusals(400, 408, 413, 415, 422)
    )
    lanes = {largest: UploadLane(*sizes, overload) for largest, sizes in limits.UPLOAD_LANES.items()}
    commits, pace = Commits(pool), Pace()

    async def store_small(sent: wire.Contents, scope: Scope) -> schemas.Stored:
        if live := _if_live(sent, scope):
            store_id, written = await commits.write(live)
            if written:
                return _confirmation(sent, store_id, written)
        return await pool.write(lambda db: _store(db, sent, scope))

    @router.post(wire.INGEST_PATH, openapi_extra={"requestBody": _BODY})
    async def ingest(request: Request) -> schemas.Stored:
        """Store every point of the request, or none. A point whose key is stored already is kept once."""
        is_packed = _check_headers(request)
        client, scope, size = request.state.client, request.state.scope, _most_bytes(request)
        chunks: list[bytes] = []  # Many buffers that grow side by side would waste as much as they hold.
        lane = next(lane for largest, lane in lanes.items() if size <= largest)

        def checked(body: bytes) -> wire.Contents:
            sent = _parse(body)
            scope.require(_sources_in(sent))
            return sent

        def store(db: Connection) -> schemas.Stored:
            body = b"".join(chunks)
            return _store(db, checked(_gunzip(body) if is_packed else body), scope)

        async with lane.turn_to_read(client, size):
            try:
                size = await _read_body(request, chunks)
                small = _if_small(chunks, is_packed) if pool.writes_together and size <= _SMALL else None
                async with lane.turn_to_write(client, len(small) if small else size):
                    stored = await (store_small(checked(small), scope) if small else pool.write(store))
            finally:
                chunks.clear()  # An exception's frames would keep it.
        if stored.points:
            received.inc(stored.points)
            pool.lull.note_points()
            stored.gather_for = pace.gather_for(time.monotonic())
        return stored

    return router


def _if_live(sent: wire.Contents, scope: Scope) -> LiveWrite | None:
    if sent.hparams or sent.renames or (sent.report and (sent.report.verdicts or sent.batches)):
        return None
    heartbeat = sent.report and Heartbeat(sent.report, scope.admits)
    return LiveWrite([*filter(None, sent.batches)], sent.receipt, heartbeat)


def _store(db: Connection, sent: wire.Contents, scope: Scope) -> schemas.Stored:
    if sent.report and not scope.is_everything:
        with db.reading():  # Else one team could make another's runs silent.
            if reports.is_anothers(db, sent.report.watcher, scope.admits):
                raise OutOfScope(None)
    try:
        return _confirmation(sent, db.id, write(db, *sent))
    except StoreWentBack as back:
        return schemas.Stored(points=0, hparams=0, store_id=db.id, writes=back.writes)


def _confirmation(sent: wire.Contents, store_id: str, written: Written) -> schemas.Stored:
    points, hparams = sum(map(len, sent.batches)), len(sent.hparams)
    return schemas.Stored(points=points, hparams=hparams, store_id=store_id, **written._asdict())


def _sources_in(sent: wire.Contents) -> set[str]:
    verdicts = sent.report.verdicts if sent.report else ()
    parts: list[Batch | Verdict | Hparams | Rename] = [*sent.batches, *verdicts, *sent.hparams, *sent.renames]
    return {each.source for each in parts}


def _check_headers(request: Request) -> bool:
    """Whether the body is in gzip."""
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "The body must be JSON. Send Content-Type: application/json.")
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("gzip", "identity"):
        raise HTTPException(415, "That Content-Encoding is not known here. Use gzip, or none.")
    _check_size(_most_bytes(request))
    return encoding == "gzip"


def _most_bytes(request: Request) -> int:
    if "transfer-encoding" in request.headers:  # It overrules a Content-Length.
        return limits.BODY_BYTES
    return int(request.headers.get("content-length", 0))


def _check_size(size: int) -> None:
    if size > limits.BODY_BYTES:
        raise HTTPException(413, f"The body is over {limits.BODY_BYTES >> 20} MiB. {_SPLIT}")


async def _read_body(request: Request, chunks: list[bytes]) -> int:
    client: ServedClient = request.state.client
    size = 0
    try:
        with client.uploading(), anyio.fail_after(limits.BODY_SECONDS) as patience:
            async for chunk in request.stream():
                _check_size(size := size + len(chunk))
                # A trickle would make an object of each byte.
                chunks.append(chunks.pop() + chunk if chunks and len(chunks[-1]) < _LEAST_CHUNK else chunk)
                patience.deadline = client.moved_at + limits.BODY_SECONDS
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"The body stalled for {limits.BODY_SECONDS}s. Check the network.") from None
    return size


def _if_small(chunks: list[bytes], is_packed: bool) -> bytes | None:
    """The body, unpacked. A broken one goes the usual way, which says what is wrong with it."""
    body = b"".join(chunks)
    with suppress(HTTPException):
        return _gunzip(body, _SMALL) if is_packed else body
    return None


def _gunzip(body: bytes, most: int = limits.UNPACKED_BYTES) -> bytes:
    unpacker = zlib.decompressobj(wire.GZIP)
    try:
        unpacked = unpacker.decompress(body, most + 1)
    except zlib.error:
        raise HTTPException(400, "The body is not valid gzip, though Content-Encoding says so.") from None
    if len(unpacked) > most:
        raise HTTPException(413, f"The body unpacks to over {most >> 20} MiB. {_SPLIT}")
    if not unpacker.eof or unpacker.unused_data:
        raise HTTPException(400, "The body's gzip is cut short, or has more after it. Send one whole stream.")
    return unpacked


def _parse(body: bytes) -> wire.Contents:
    if sum(map(body.count, b"[{,")) > limits.JSON_VALUES:
        raise HTTPException(413, f"The body has over {limits.JSON_VALUES:,} JSON values. {_SPLIT}")
    try:
        sent = schemas.Ingest.model_validate_json(body)
    except ValidationError as invalid:
        error = invalid.errors(include_url=False, include_input=False)[0]
        if error["loc"] == ("version",):
            detail = (
                f"This server takes version {wire.VERSION} only. Send that `version`, or upgrade the server."
            )
            raise HTTPException(400, detail) from None
        if error["type"] == "too_long" and error["loc"] == ("batches",):
            raise HTTPException(413, f"There are over {limits.BATCHES:,} batches. {_SPLIT}") from None
        if error["loc"][:1] == ("hparams",) and len(error["loc"]) > 4 and error["loc"][4] != "[key]":
            error["loc"], error["msg"] = error["loc"][:4], _NO_VALUE  # Else it names only the first type.
        raise HTTPException(400 if error["type"] == "json_invalid" else 422, describe(error)) from None
    batches = []
    for number, batch in enumerate(sent.batches):
        try:
            batches.append(_unpack(batch))
        except ValueError as error:
            raise HTTPException(422, f"batches.{number}.{error}. See /openapi.json.") from None
    receipt = Receipt(**dict(sent.receipt)) if sent.receipt else None
    report = _report(sent.report) if sent.report else None
    hparams = [_hparams(number, each) for number, each in enumerate(sent.hparams)]
    return wire.Contents(batches, receipt, report, hparams, [Rename(**dict(each)) for each in sent.renames])


def _hparams(number: int, sent: schemas.WireHparams) -> Hparams:
    if _is_too_long(sent.labels):
        raise HTTPException(422, f"hparams.{number}.{_LONG_LABELS}. See /openapi.json.")
    above = "" if sent.run == "." else f"{sent.run}/"
    if not all(folder.startswith(above) and folder != sent.run for folder in sent.folders):
        raise HTTPException(422, f"hparams.{number}.folders: must be runs below `run`. See /openapi.json.")
    return Hparams(**dict(sent))


def _report(sent: schemas.WireReport) -> Report:
    for number, verdict in enumerate(sent.verdicts):
        if _is_too_long(verdict.labels):
            raise HTTPException(422, f"report.verdicts.{number}.{_LONG_LABELS}. See /openapi.json.")
    verdicts = [Verdict.from_json(verdict.model_dump()) for verdict in sent.verdicts]
    return Report(sent.watcher, verdicts, sent.valid_for, sent.is_watching)


def _is_too_long(labels: Mapping[str, str]) -> bool:
    return sum(len(key) + len(label) for key, label in labels.items()) > limits.NAME_LENGTH


def _unpack(sent: schemas.WireBatch) -> Batch:
    fields: dict[str, Any] = dict(sent)
    for name, typecode in wire.PACKED_COLUMNS.items():
        try:
            fields[name] = wire.unpack(fields[name], typecode)
        except ValueError:
            raise ValueError(f"{name}: is not base64 of whole {np.dtype(typecode).name} numbers") from None
        if len(fields[name]) != len(fields["tag_index"]):
            raise ValueError(f"{name}: has another length than tag_index")
    batch = Batch(**fields)
    tag_index = np.asarray(batch.tag_index)
    offsets, ordinals = np.asarray(batch.byte_offset), np.asarray(batch.ordinal)
    if _is_too_long(batch.labels):
        raise ValueError(_LONG_LABELS)
    if len(set(batch.tags)) < len(batch.tags):
        raise ValueError("tags: has a tag twice")
    if ((tag_index < 0) | (tag_index >= len(batch.tags))).any():
        raise ValueError("tag_index: points outside of tags")
    rises = (offsets[1:] > offsets[:-1]) | ((offsets[1:] == offsets[:-1]) & (ordinals[1:] > ordinals[:-1]))
    if (offsets < 0).any() or not rises.all():
        raise ValueError("byte_offset: must not be negative, and (byte_offset, ordinal) must rise")
    used = set(compress(batch.tags, np.bincount(tag_index).tolist()))
    return select_tags(batch, used.__contains__)
