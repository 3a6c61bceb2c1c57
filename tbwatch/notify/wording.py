"""What a person reads. Its own words have no markup, so all of it can be disarmed as users' text."""

import re
from collections import Counter
from collections.abc import Sequence

from tbwatch.common.text import printable
from tbwatch.verdict import CRITICAL, Kind, Notice, RunState

# The gravest first. Each has its heading, and the words that follow its count in a digest.
_WORDS: dict[str, tuple[str, str]] = {
    RunState.FAILED: ("Failed", "failed"),
    Kind.NONFINITE: ("Not finite", "not finite"),
    RunState.STALLED: ("Stalled", "stalled"),
    Kind.RESTART_LOOP: ("Restart loop", "in a restart loop"),
    Kind.DIVERGED: ("Diverged", "diverged"),
    RunState.SILENT: ("Stopped writing", "stopped writing"),
    Kind.SLOWDOWN: ("Slowed down", "slowed down"),
    Kind.OVERFIT: ("Overfitting", "overfitting"),
    RunState.ENDED: ("Ended", "ended"),
    RunState.FINISHED: ("Finished", "finished"),
    RunState.RUNNING: ("Running", "running"),
}
_GRAVITY = {event: rank for rank, event in enumerate(_WORDS)}
_ALARM = "\N{POLICE CARS REVOLVING LIGHT} "
_MOST_NAMED = 5
_LONGEST_TEXT = 1800  # Discord takes 2,000 characters, and Slack and Mattermost 4,000 or more.
_LONGEST_RUN, _LONGEST_SOURCE, _LONGEST_HOST, _LONGEST_DETAIL = 160, 80, 64, 400
_LONGEST_LABEL, _MOST_LABELS = 100, 10

# Chats differ in how they escape, and the kind of a hook is not known. So each of these gives way to its
# full-width twin, which looks the same and means nothing to any of them.
_MARKUP = re.compile(
    r"""
      [<>]                                    # Slack's mentions and links, and HTML
    | (?<![^\W_])@ | @(?!\d{1,4}(?!\w))       # A mention, but not mAP@0.5
    | &(?=\#?\w+;)                            # An entity, which may spell any of these
    | (?<=\])\(                               # A Markdown link
    | (?<!\bs3)(?<!\bgs)(?<!\boss):(?=//) | (?<=\bmailto): | (?<=\btel): | (?<=\bwww)\.
    | (?<!\w)[\#~](?=[^\W\d])                 # A link to a channel
    | (?P<mark>[*`~$])(?=.*(?P=mark)) | \|(?=\|)
    | (?<![^\W_])_(?=.*_(?![^\W_]))           # Emphasis, which an underscore within a word does not start
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)


def gravity(notice: Notice) -> int:
    """The lower, the graver."""
    return _GRAVITY[notice.event]


def text_of(notice: Notice) -> str:
    alarm = _ALARM if notice.event in CRITICAL else ""
    return _disarmed(f"{alarm}{_sentences(notice)} {_labels(notice)}".rstrip())


def digest_of(notices: Sequence[Notice]) -> str:
    """They come with the gravest first."""
    counts = Counter(notice.event for notice in notices)
    alarm = _ALARM if notices[0].event in CRITICAL else ""
    lines = [f"{alarm}Runs: {', '.join(f'{n:,} {_WORDS[event][1]}' for event, n in counts.items())}."]
    for notice in notices[:_MOST_NAMED]:
        line = f"\N{BULLET} {_sentences(notice)} {_labels(notice)}".rstrip()
        if len(lines) > 1 and sum(map(len, lines)) + len(line) > _LONGEST_TEXT:
            break
        lines.append(line)
    if more := len(notices) - len(lines) + 1:
        lines.append(f"And {more:,} more.")
    return _disarmed("\n".join(lines))


def _sentences(notice: Notice) -> str:
    source = notice.source.removeprefix(f"{notice.host}:") if f"{notice.host}:/" in notice.source else ""
    name = _fitted(source or notice.source, _LONGEST_SOURCE)
    if notice.run != ".":
        name = f"{_fitted(notice.run, _LONGEST_RUN)} in {name}"
    host = notice.host and f" on {_fitted(notice.host, _LONGEST_HOST)}"
    detail, step = _fitted(notice.detail, _LONGEST_DETAIL), ""
    if notice.step is not None and not re.search(rf"\bsteps? {notice.step:,}(?!,?\d)", detail, re.IGNORECASE):
        step = f", at step {notice.step:,}"
    return f"{_WORDS[notice.event][0]}: {name}{host}{step}. {detail}"


def _labels(notice: Notice) -> str:
    shown = [_fitted(f"{key}={value}", _LONGEST_LABEL) for key, value in notice.labels.items()]
    if len(shown) > _MOST_LABELS:
        shown[_MOST_LABELS:] = [f"and {len(shown) - _MOST_LABELS:,} more"]
    return f"({', '.join(shown)})" if shown else ""


def _fitted(text: str, most: int) -> str:
    """The end of a path tells it from its neighbours, so more of that is kept."""
    if len(text := printable(text)) <= most:
        return text
    start = most // 3
    return f"{text[:start]}\N{HORIZONTAL ELLIPSIS}{text[start + 1 - most :]}"


def _disarmed(text: str) -> str:
    return _MARKUP.sub(lambda mark: chr(ord(mark[0]) + 0xFEE0), text)
