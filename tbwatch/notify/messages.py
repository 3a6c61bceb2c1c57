"""What is sent, and how it is kept in an outbox: first as a notice, then sealed as a message."""

import hashlib
import json
import os
import platform
from collections.abc import Iterable
from typing import Any

from tbwatch.notify.wording import ALARM, digest_of, gravity, text_of
from tbwatch.verdict import EVENTS, Notice

Message = dict[str, Any]  # The JSON that a webhook gets.

_VERSION = 1
_MOST_LISTED = 100
_LONGEST_BARE = 300


def message_of(notices: Iterable[Notice]) -> Message:
    """A digest, if there are several."""
    first, *others = ordered = sorted({notice.id: notice for notice in notices}.values(), key=gravity)
    if not others:
        return _fields(first) | {"text": text_of(first)}

    def shared(field: str) -> object:
        value = getattr(first, field)
        return value if all(getattr(other, field) == value for other in others) else None

    labels = {
        key: value for key, value in first.labels.items() if all(o.labels.get(key) == value for o in others)
    }
    return {
        "id": hashlib.sha256(json.dumps(sorted(notice.id for notice in ordered)).encode()).hexdigest()[:32],
        "event": first.event,
        "source": shared("source"),
        "run": shared("run"),
        "labels": labels,
        "step": shared("step"),
        "text": digest_of(ordered, labels),
        "count": len(ordered),
        "notices": [_fields(notice) for notice in ordered[:_MOST_LISTED]],
    }


def trial() -> Message:
    text = f"This is a trial from tbwatch on {platform.node()}. News of your runs will arrive here."
    return _of_no_run(os.urandom(16).hex(), "trial", None, text)


def bare(message: Message) -> Message:
    """For a recipient that will not take the whole: short, in ASCII, and with names only in the text."""
    line = message["text"].partition("\n")[0].removeprefix(ALARM)
    text = line[:_LONGEST_BARE].encode("ascii", "replace").decode()
    return _of_no_run(message["id"], message["event"], message["step"], text)


def as_item(content: Notice | Message) -> str:
    if isinstance(content, Notice):
        fields = content._asdict() | {"labels": dict(content.labels)}
        return json.dumps({"version": _VERSION, "notice": fields})
    return json.dumps({"version": _VERSION, "message": content})


def from_item(item: str) -> Notice | Message | None:
    """None if it is damaged."""
    try:
        stored = json.loads(item)
        if "message" in stored:
            message: Message = stored["message"]
            return message if {"id", "event", "step", "text"} <= message.keys() else None
        notice = Notice(**stored["notice"])
        return notice if notice.event in EVENTS else None
    except (ValueError, LookupError, TypeError, AttributeError):
        return None


def _fields(notice: Notice) -> Message:
    return {key: getattr(notice, key) for key in ("id", "event", "source", "run", "labels", "step")}


def _of_no_run(id: str, event: str, step: int | None, text: str) -> Message:
    return {"id": id, "event": event, "source": None, "run": None, "labels": {}, "step": step, "text": text}
