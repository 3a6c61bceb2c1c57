"""Refusals. Each has the body `{"detail": sentence}`."""

from collections.abc import Mapping
from typing import Any

from tbwatch.server.schemas import Problem
from tbwatch.sinks.stats.wire import PACKED_COLUMNS

_MEANINGS = {
    400: "The body is not gzip or not JSON, or has another version.",
    401: "The token is missing or wrong.",
    403: "The token may not do this, the Host or the Origin is not allowed, or this side is closed.",
    404: "There is no such series.",
    408: "The body came too slowly.",
    413: "The request is past a limit. The sink splits it.",
    415: "The Content-Type or the Content-Encoding is not known.",
    422: "A field or a parameter is wrong.",
    503: "The server is busy, or its database is failing. Try again after `Retry-After` seconds.",
}


def refusals(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """For the OpenAPI document: these statuses, and those that any route may give."""
    return {
        status: {"model": Problem, "description": _MEANINGS[status]}
        for status in sorted({*statuses, 401, 403, 503})
    }


def describe(error: Mapping[str, Any]) -> str:
    """One of pydantic's errors. It names the place, and does not quote what stood there."""
    place = ".".join(str(part)[:80] for part in error["loc"] if part != "query") or "The body"
    cause = error["msg"]
    if error["type"] == "extra_forbidden":
        cause = "There is no such parameter"
    elif place == "after":
        cause = "Pass the last page's `next` here. For steps, use min_step"
    elif error["type"] == "string_type" and place.rpartition(".")[2] in PACKED_COLUMNS:
        cause = "Must be a little-endian array in base64"
    return f"{place}: {cause}. See /openapi.json."
