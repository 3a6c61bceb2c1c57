"""Reports as the ingest route takes them, written from the OpenAPI document."""

import time

from tests.support.events import A


def verdict(state="running", run="run", **fields):
    usual = {
        "source": "logs", "run": run, "labels": {}, "state": state, "reason": f"It is {state}.",
        "evidence": 1, "step": 1, "last_write": time.time(), "host": "node", "start": A, "is_news": True,
        "incidents": [],
    }  # fmt: skip
    return usual | fields


def incident(kind="diverged", step=5, **fields):
    usual = {"tag": "loss", "message": f"{kind} at {step}.", "wall_time": None, "is_news": True}
    return {"kind": kind, "step": step} | usual | fields


def report(*verdicts, watcher="a", valid_for=600, is_watching=True):
    return {"watcher": watcher, "verdicts": verdicts, "valid_for": valid_for, "is_watching": is_watching}


def send(api, *verdicts, receipt=None, **fields):
    reply = api.post({"version": 1, "batches": [], "receipt": receipt, "report": report(*verdicts, **fields)})
    assert reply.status == 200, reply.data
    return reply.json()


def typed(*verdicts, **fields):
    """As a sink gets it."""
    from tbwatch.verdict import Report, Verdict

    return Report(**report(*map(Verdict.from_json, verdicts), **fields))
