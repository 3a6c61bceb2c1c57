"""A plugin with every optional member of a sink, from public names alone. Its store is one JSON file."""

import json
import os
import uuid
from pathlib import Path

from prometheus_client.core import GaugeMetricFamily

from tbwatch import NewStore, RemoteError, StoreWentBack, TooLarge


class Sink:
    is_shared = True
    points_per_write = 8
    check_every = 0.01
    counts_writes = True
    receipt = None

    def __init__(self, context):
        self.target = os.path.abspath("store.json")
        self.write_every = context.options.get("write_every", 0)
        self._options, self._shard = context.options, context.shard

    def open(self):
        if not os.path.exists(self.target):
            shard = self._shard and [self._shard.number, self._shard.total]
            self._save({"id": uuid.uuid4().hex, "shard": shard, "writes": 0, "points": {}, "hparams": {}})
        self._id = self._load()["id"]
        return self._id

    def write(self, batches):
        size = sum(map(len, batches))
        with open("tries", "a") as tries:
            print(size, file=tries)
        if "pause" in self._options:
            raise RemoteError("it is busy", retry_after=self._options["pause"])
        if size > self._options.get("limit", size):
            raise TooLarge
        store = self._checked()
        for batch in batches:
            store["points"] |= {str(step): batch.source for step in batch.step}
        store["writes"] = max(store["writes"], self.receipt.writes) + 1
        self._save(store)
        self.receipt.writes = store["writes"]

    def write_hparams(self, runs):
        store = self._checked()
        self._save(store | {"hparams": store["hparams"] | {each.run: dict(each.values) for each in runs}})

    def check_store(self):
        self._checked()

    def collect(self):
        yield GaugeMetricFamily("acme_answer", "A metric of the sink's own.", value=42)

    def close(self):
        pass

    def _checked(self):
        if not os.path.exists(self.target) or (store := self._load())["id"] != self._id:
            raise NewStore("its file keeps changing")
        if self.receipt.starts_over:
            self._save(store := store | {"writes": self.receipt.writes})
        if store["writes"] < self.receipt.writes:
            raise StoreWentBack(store["writes"])
        return store

    def _load(self):
        return json.loads(Path(self.target).read_text())

    def _save(self, store):
        Path("store.new").write_text(json.dumps(store))
        os.replace("store.new", self.target)
