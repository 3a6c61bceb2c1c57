"""A real Alertmanager, and the webhooks that it sends to."""

import json
import os
import shutil
import subprocess

from tests.support.buckets.web import Server
from tests.support.prometheus import free_address
from tests.support.tiers import need

_TEMPLATES = "/usr/share/prometheus/alertmanager"  # Debian's build takes no other place.


class Alertmanager(Server):
    def __init__(self, directory, routes):
        """`routes` gives each receiver's matcher. The first that fits wins, and else `nobody`."""
        program = need(shutil.which("prometheus-alertmanager"), "Alertmanager: run `make services`")
        need(os.path.exists(_TEMPLATES), f"{_TEMPLATES}: copy it there, as .ci/run does")
        super().__init__()
        self.address, self._messages = free_address(), []
        hook = {"url": f"http://127.0.0.1:{self.port}/"}
        config = {
            "route": {
                "receiver": "nobody",
                "group_by": ["..."],
                "group_wait": "0s",
                "group_interval": "200ms",
                "routes": [{"receiver": name, "matchers": [matcher]} for name, matcher in routes.items()],
            },
            "receivers": [{"name": name, "webhook_configs": [hook]} for name in (*routes, "nobody")],
        }
        (directory / "alertmanager.yml").write_text(json.dumps(config))
        options = [
            "--config.file=alertmanager.yml",
            "--storage.path=alertmanager",
            f"--web.listen-address={self.address}",
            "--cluster.listen-address=",
        ]
        self.process = subprocess.Popen([program, *options], cwd=directory, stderr=subprocess.DEVNULL)

    def close(self):
        self.process.kill()
        self.process.wait()
        super().close()

    def answer(self, exchange):
        self._messages.append(json.loads(exchange.body))
        exchange.reply(200, "")

    def received(self, receiver):
        return [alert for each in self._messages if each["receiver"] == receiver for alert in each["alerts"]]
