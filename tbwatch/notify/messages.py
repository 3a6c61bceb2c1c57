"""What is sent, and how it is kept in an outbox: first as a notice, then sealed as a message."""

import hashlib
import json
import os
import platform
from collections.abc import Iterable
from typing import Any

from tbwatch.notify.wording import digest_of, gravity, text_of
from tbwatch.verdict import EVENTS, Notice

Message = dict[str, Any]  # The JSON that a webhook gets.

TRIAL = "trial"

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

    return {
        "id": hashlib.sha256(" ".join(sorted(notice.id for notice in ordered)).encode()).hexdigest()[:32],
        "event": first.event,
        "source": shared("source"),
        "run": shared("run"),
        "labels": {k: v for k, v in first.labels.items() if all(o.labels.get(k) == v for o in others)},
        "step": shared("step"),
        "text": digest_of(ordered),
        "count": len(ordered),
        "notices": [_fields(notice) for notice in ordered[:_MOST_LISTED]],
    }


def trial() -> Message:
    text = f"This is a trial from tbwatch on {platform.node()}. News of your runs will arrive here."
    return _fields(Notice(os.urandom(16).hex(), TRIAL, "", "", {}, None, "", "")) | {
        "source": None,
        "run": None,
        "text": text,
    }


def bare(message: Message) -> Message:
    """For a recipient that will not take the whole: short, in ASCII, and with names only in the text."""
    text = message["text"].partition("\n")[0].lstrip("\N{POLICE CARS REVOLVING LIGHT} ")
    text = text[:_LONGEST_BARE].encode("ascii", "replace").decode()
    return {key: message[key] for key in ("id", "event", "step")} | {
        "source": None,
        "run": None,
        "labels": {},
        "text": text,
    }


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
            return stored["message"] if bare(stored["message"]) else None
        notice = Notice(**stored["notice"])
        return notice if notice.event in EVENTS else None
    except (ValueError, LookupError, TypeError, AttributeError):
        return None


def _fields(notice: Notice) -> Message:
    return {key: getattr(notice, key) for key in ("id", "event", "source", "run", "labels", "step")}
