"""Names and text as MLflow takes them. Users' data hangs on this mapping, so it must never change."""

import hashlib
import posixpath
import re
from collections.abc import Callable, Iterable
from itertools import groupby
from unicodedata import ucd_3_2_0

LONGEST_NAME = 250

_DIGITS = 12
_LOOKS_MAPPED = re.compile(rf"__[0-9a-fA-F]{{{_DIGITS}}}\Z")


def digest(*texts: str) -> str:
    joined = b"\xff".join(text.encode(errors="surrogatepass") for text in texts)  # UTF-8 has no such byte.
    return hashlib.sha256(joined).hexdigest()


def mapped(name: str, *, colons: bool = True) -> str:
    """The name itself if MLflow takes it and it cannot be the result for another."""
    is_kept = _is_valid(name) and not _LOOKS_MAPPED.search(name) and (colons or ":" not in name)
    return name if is_kept else with_digest(name, colons=colons)


def with_digest(name: str, *more: str, colons: bool) -> str:
    """What is readable of the name, then what tells it from all others."""
    stretches = groupby(name[:LONGEST_NAME], _is_allowed)
    allowed = "".join("".join(stretch) if is_allowed else "_" for is_allowed, stretch in stretches)
    allowed = allowed if colons else allowed.replace(":", "_")
    readable = "/".join(part for part in allowed.split("/") if part.strip(".")).lstrip(".")
    suffix = "__" + digest(name, *more)[:_DIGITS]
    return readable[: LONGEST_NAME - len(suffix)].rstrip("_") + suffix


def fitted(text: str, longest: int) -> str:
    """PostgreSQL cannot hold NUL, and at a lone surrogate MLflow drops the rest of a request in silence."""
    text = text.replace("\0", r"\x00").encode(errors="backslashreplace").decode()
    return text if len(text) <= longest else text[: longest - 1] + "…"


def free_name(source: str, run: str, holders: Callable[[str], Iterable[tuple[str, str]]]) -> str:
    """The run, with as much of its source in front as tells it from the experiment's other runs.

    `holders` gives the source and run of each other run with a name.
    """
    names = _run_names(source, run)
    shared: set[str] = set()
    for name in names[:-1]:
        if name not in shared:
            if not (others := list(holders(name))):
                return name
            shared.update(*(_run_names(*other) for other in others))
    return names[-1]


def like(name: str) -> str:
    """A pattern that matches at least this name. A filter cannot quote all text."""
    return re.sub(r"[^A-Za-z0-9/.-]", "_", name)


def _run_names(source: str, run: str) -> list[str]:
    """Shortest first."""
    source = source.rstrip("/\\") or source
    tails = [source, *(source[cut.end() :] for cut in re.finditer(r"[/\\]+(?=.)", source))][::-1]
    names = tails if run == "." else [run, *(f"{tail}/{run}" for tail in tails)]
    return [fitted(name or run, LONGEST_NAME) for name in names]


def _is_valid(name: str) -> bool:
    is_plain_path = posixpath.normpath(name) == name != "." and not name.startswith(("..", "/"))
    return len(name) <= LONGEST_NAME and is_plain_path and all(map(_is_allowed, name))


def _is_allowed(character: str) -> bool:
    # MLflow asks its own Python what a letter is. The old table gives one answer in all versions.
    return character in "_-.:/ " or (character.isalnum() and ucd_3_2_0.category(character)[0] in "LN")
