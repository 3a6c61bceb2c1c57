"""Hyperparameters, from events and from the files beside them. Nothing here does I/O or reads a clock.

Protobuf and PyYAML are loaded on first use, since many logs need neither.
"""

from collections.abc import Callable, Sequence

from tbwatch.common.text import decoded
from tbwatch.events.hparams.flat import LARGEST_FILE, Unreadable, check_size, flat
from tbwatch.events.hparams.texts import from_json
from tbwatch.model import Config

__all__ = ["LARGEST_FILE", "in_events", "in_file"]


def in_events(payloads: Sequence[bytes], on_fault: Callable[[str], None]) -> list[Config]:
    """The configs in `Decoded.hparams`, in the order of writing. Of a text's tag, only the last."""
    if not payloads:
        return []
    from tbwatch.events.hparams.summaries import newest_first

    return list(newest_first(payloads, on_fault))[::-1]


def in_file(name: str, data: bytes, on_fault: Callable[[str], None]) -> Config | None:
    """None if it holds no values. To learn that a file is too large, give one byte over `LARGEST_FILE`."""
    try:
        values = flat(_parsed(name, data))
    except Unreadable as reason:
        on_fault(reason.sentence(name))
        return None
    return Config("", None, values) if values else None


def _parsed(name: str, data: bytes) -> object:
    check_size(data)
    try:
        text = decoded(data)
    except UnicodeDecodeError:
        raise Unreadable("it is not UTF-8") from None
    if not text.strip():
        return None
    if name.endswith(".json"):
        return from_json(text)
    from tbwatch.events.hparams.yaml_file import from_yaml

    return from_yaml(text)
