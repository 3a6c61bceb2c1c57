"""The daemon under stress: its config file, and waiting for it."""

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
    until(daemon, lambda: not daemon.metric("tbwatch_sink_lag_bytes"), "every sink to catch up", every=0.2)


def until(daemon, condition, what, every):
    """Unlike `daemon.until`, this waits long enough for MLflow on a busy machine, and looks at a set pace."""
    deadline = time.monotonic() + _PATIENCE
    while not condition():
        has_hope = daemon.process.poll() is None and time.monotonic() < deadline
        assert has_hope, f"It waited in vain for {what}:\n{daemon.stderr}"
        time.sleep(every)
