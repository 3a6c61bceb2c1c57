"""Calls of MLflow's REST API, and what its errors mean."""

import json
from typing import Any
from urllib.parse import urlencode

from tbwatch.errors import StoreError
from tbwatch.sinks.web import Endpoint, Refused, Reply

MOST_METRICS = 1000  # In one request.
MOST_PARAMS_OR_TAGS = 100

_ROOT = "/api/2.0/mlflow/"


class Api(Endpoint):
    def __init__(self, url: str) -> None:
        super().__init__(url, _own_words)

    def fetch(self, route: str, **fields: str) -> dict[str, Any]:
        return _answer(self.get(f"{_ROOT}{route}?{urlencode(fields)}"))

    def call(self, route: str, **fields: object) -> dict[str, Any]:
        # MLflow answers 200 to a bare NaN, and stores 0.
        body = json.dumps(fields, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()
        return _answer(self.post(_ROOT + route, body, {"Content-Type": "application/json"}))


def not_mlflow() -> StoreError:
    return StoreError("the reply is not MLflow's. Check the URL, and any proxy in between", "reply")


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
        raise not_mlflow()
    return answer


def _own_words(body: bytes) -> object:
    if body.startswith(b"Invalid Host header"):
        return "it does not know this host name. Add it to `mlflow server --allowed-hosts`"
    return json.loads(body)["message"]
