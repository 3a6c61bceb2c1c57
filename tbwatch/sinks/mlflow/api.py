"""Calls of MLflow's REST API, and what its errors mean."""

import json
from typing import Any
from urllib.parse import urlencode

from tbwatch.errors import RemoteError
from tbwatch.sinks.http.client import HttpClient
from tbwatch.sinks.http.replies import Refused, Reply, wrong_reply
from tbwatch.sinks.mlflow.names import mapped

MOST_METRICS = 1000  # In one request.

_MOST_ENTRIES = 100
_ROOT = "/api/2.0/mlflow/"


class NoColons(RemoteError):
    """The server turns out to take no `:` in names, as old ones and those on Windows. Nothing was stored."""


class Api(HttpClient):
    def __init__(self, url: str) -> None:
        super().__init__(url, _own_words)
        self.takes_colons = True

    def key(self, name: str) -> str:
        return mapped(name, colons=self.takes_colons)

    def fetch(self, route: str, **fields: str) -> dict[str, Any]:
        return _answer(self.get(f"{_ROOT}{route}?{urlencode(fields)}"))

    def call(self, route: str, **fields: object) -> dict[str, Any]:
        # MLflow answers 200 to a bare NaN, and stores 0.
        body = json.dumps(fields, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()
        try:
            return _answer(self.post(_ROOT + route, body, {"Content-Type": "application/json"}))
        except Refused as refusal:
            # The refusal of a name lists the characters that are allowed.
            allowed = refusal.body.rpartition(b"may only contain")
            if self.takes_colons and allowed[1] and b"colon" not in allowed[2]:
                self.takes_colons = False
                raise NoColons(str(refusal)) from None
            raise


def in_requests(entries: list[dict[str, str]]) -> list[list[dict[str, str]]]:
    """Params or tags, as many at a time as the server takes."""
    return [entries[start : start + _MOST_ENTRIES] for start in range(0, len(entries), _MOST_ENTRIES)]


def error_code(refusal: Refused) -> str:
    try:
        return str(json.loads(refusal.body)["error_code"])
    except (ValueError, LookupError, TypeError):
        return ""


def is_missing(refusal: Refused) -> bool:
    """Unlike the 404 of a wrong URL."""
    return error_code(refusal) == "RESOURCE_DOES_NOT_EXIST"


def is_invalid(refusal: Refused) -> bool:
    """Whether the request's content may be at fault. BAD_REQUEST is what the database behind it refuses."""
    return refusal.status == 400 and error_code(refusal) in ("INVALID_PARAMETER_VALUE", "BAD_REQUEST")


def _answer(reply: Reply) -> dict[str, Any]:
    answer = reply.json()
    if not isinstance(answer, dict) or "error_code" in answer:
        raise wrong_reply("MLflow's")
    return answer


def _own_words(body: bytes) -> object:
    if body.startswith(b"Invalid Host header"):
        return "it does not know this host name. Add it to `mlflow server --allowed-hosts`"
    return json.loads(body)["message"]
