"""The daemon under stress: its config file, and when it has caught up."""

import json
import time

_PATIENCE = 300


def configure(directory, sinks, prometheus=(), **settings):
    """Returns the arguments of a daemon on `directory/logs` that feeds these sinks and `prometheus`."""

    def keys(table):
        return "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())

    tables = [{"kind": sink.kind, "target": sink.target, **dict(sink.options)} for sink in sinks]
    tables.append({"kind": "prometheus", **dict(prometheus)})
    settings = {"logdir": str(directory / "logs"), "listen": "127.0.0.1:0", **settings}
    config = directory / "tbwatch.toml"
    config.write_text(keys(settings) + "".join(f"[[sink]]\n{keys(table)}" for table in tables))
    return [f"--config={config}"]


def until_caught_up(daemon):
    daemon.until_scanned()
    deadline = time.monotonic() + _PATIENCE
    while daemon.metric("tbwatch_sink_lag_bytes"):
        assert time.monotonic() < deadline, f"A sink does not catch up:\n{daemon.stderr}"
        time.sleep(0.2)
