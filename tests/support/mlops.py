"""Stands in for ParallelM's MLOps server."""

import json
from urllib.parse import unquote

from tests.support.buckets.web import Server


class Mlops(Server):
    def __init__(self):
        super().__init__()
        self.sink = f"--sink=mlops:http://127.0.0.1:{self.port}/stats/pipeline-7"
        self.statuses, self.taken = [], []

    def answer(self, exchange):
        status = self.statuses.pop(0) if self.statuses else 200
        if status == 200:
            self.taken.append((exchange.path, exchange.headers, exchange.body.decode()))
        exchange.reply(status, "{}")

    def values(self):
        statistics = (json.loads(json.loads(unquote(body))["value"]) for _, _, body in self.taken)
        return [json.loads(statistic["data"])["loss"] for statistic in statistics]
