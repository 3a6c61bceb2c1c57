"""A client of the stats API, written from the OpenAPI document and without tbwatch's code."""

import base64
import gzip
import json
import struct

import urllib3

from tests.support.events import EPOCH, A
from tests.support.process import TIMEOUT

INGEST = "/api/v1/ingest"


def packed(code, numbers):
    return base64.b64encode(struct.pack(f"<{len(numbers)}{code}", *numbers)).decode()


def batch(steps, values=None, *, tag="loss", start=0, wall_times=None, salt=0, **fields):
    """One point per record, from the file's record number `start`. Other content has another `salt`."""
    records = range(start, start + len(steps))
    return {
        "source": "logs", "run": "run", "file": A, "modified": EPOCH, "labels": {}, "tags": [tag],
        "tag_index": packed("i", [0] * len(steps)),
        "step": packed("q", steps),
        "wall_time": packed("d", wall_times or [EPOCH + record for record in records]),
        "value": packed("d", values or [step / 2 for step in steps]),
        "byte_offset": packed("q", [50 * record for record in records]),
        "ordinal": packed("I", [0] * len(steps)),
        "crc": packed("I", [record + (salt << 24) for record in records]),
    } | fields  # fmt: skip


def _strict_json(data):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(data, parse_constant=refuse)


class Api:
    def __init__(self, url, token=None, tbwatch=None, **pool):
        self.url, self.tbwatch = url, tbwatch
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._pool = urllib3.PoolManager(retries=False, timeout=TIMEOUT, **pool)

    def request(self, method, route, headers=None, **keywords):
        return self._pool.request(
            method, self.url + route, headers=self.headers | (headers or {}), **keywords
        )

    def ask(self, query, headers=None, **parameters):
        return self.request("GET", f"/api/v1/{query}", headers, fields=parameters)

    def get(self, query, **parameters):
        reply = self.ask(query, **parameters)
        assert reply.status == 200, reply.data
        return _strict_json(reply.data)

    def post(self, body, headers=None):
        """Bytes go as they are."""
        usual = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
        body = gzip.compress(json.dumps(body).encode(), 1) if isinstance(body, dict) else body
        return self.request("POST", INGEST, usual | (headers or {}), body=body)

    def ingest(self, *batches):
        reply = self.post({"version": 1, "batches": batches})
        assert reply.status == 200, reply.data
        return reply.json()

    def configure(self, values_by_run, **fields):
        """Gives runs their hyperparameters."""
        usual = {"source": "logs", "labels": {}} | fields
        hparams = [usual | {"run": run, "values": values} for run, values in values_by_run.items()]
        reply = self.post({"version": 1, "batches": [], "hparams": hparams})
        assert reply.status == 200, reply.data

    def listed(self, query, **parameters):
        items, offset = [], 0
        while offset is not None:
            page = self.get(query, offset=offset, **parameters)
            items, offset = items + page[query], page["next_offset"]
        return items

    def series(self, source="logs", run="run", tag="loss", **parameters):
        points = []
        while True:
            page = self.get("series", source=source, run=run, tag=tag, **parameters)
            points += page["points"]
            if page["next"] is None:
                return points
            parameters["after"] = page["next"]

    def everything(self, **parameters):
        each = self.listed("latest")
        return [point for s in each for point in self.series(s["source"], s["run"], s["tag"], **parameters)]
