"""The sink `mlops:URL`: ParallelM's MLOps stats protocol. One value per request, with no step or run."""

import json
import math
import re
from collections import Counter
from collections.abc import Sequence
from urllib.parse import quote

from tbwatch.errors import ConfigError
from tbwatch.model import Batch
from tbwatch.sinks.http.client import HttpClient, checked_url
from tbwatch.sinks.http.login import LoginSettings
from tbwatch.sinks.http.replies import Refused, detail
from tbwatch.sinks.http.writes import LAST_SECOND, nanoseconds
from tbwatch.sinks.protocol import SinkContext

_EXAMPLE = "mlops:http://HOST:PORT/stats/PIPELINE_INSTANCE_ID"


class MlopsSink:
    is_shared = True
    points_per_write = 1  # So that a failure repeats one value at most.

    def __init__(self, context: SinkContext) -> None:
        self._login = LoginSettings(context, "mlops")
        self.target = checked_url(context.target, _EXAMPLE, self._login.secrets_go)
        self._server = HttpClient(self.target, detail)
        if not re.fullmatch(r".*[^/]/stats/[^/]+", self.target):
            raise ConfigError(f"the URL must end in the pipeline instance's id. Write it as in {_EXAMPLE}.")

    def open(self) -> None:
        self._server.open(self._login.read(token_header=("Cookie", "token=")))

    def write(self, batches: Sequence[Batch]) -> Counter[str]:
        reasons = (
            self._send(batch.tags[index], value, wall_time)
            for batch in batches
            for index, value, wall_time in zip(batch.tag_index, batch.value, batch.wall_time, strict=True)
        )
        return Counter(filter(None, reasons))

    def close(self) -> None:
        self._server.close()

    def _send(self, tag: str, value: float, wall_time: float) -> str | None:
        """Returns the reason if the protocol cannot carry this point."""
        if not math.isfinite(value):
            return "nonfinite"
        if not 0 <= wall_time < LAST_SECOND:
            return "bad_time"
        headers = {"Content-Type": "application/json;charset=UTF-8"}
        try:
            self._server.post("?statType=accumulator", _body(tag, value, wall_time), headers).json()
        except Refused as refusal:
            if refusal.is_for_size_of(tag):
                return "too_large"
            raise
        return None


def _body(tag: str, value: float, wall_time: float) -> bytes:
    statistic = {
        "name": "USER_DEFINED",
        "data": json.dumps({tag: value}),
        "graphType": "LINEGRAPH",
        "mode": "TIME_SERIES",
        "timestamp": nanoseconds(wall_time),
        "type": "General",
        "modelId": None,
    }
    return quote(json.dumps({"name": tag, "value": json.dumps(statistic)})).encode()
