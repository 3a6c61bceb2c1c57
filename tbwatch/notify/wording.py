"""What a person reads. Its own words have no markup, so all of it can be disarmed as users' text."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from tbwatch.common.text import printable
from tbwatch.verdict import CRITICAL, Kind, Notice, RunState

# The gravest first. Each has its heading, and the words that follow its count in a digest.
_WORDS: dict[str, tuple[str, str]] = {
    RunState.FAILED: ("Failed", "failed"),
    Kind.NONFINITE: ("NaN or inf", "with NaN or inf"),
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
ALARM = "\N{POLICE CARS REVOLVING LIGHT} "
_MOST_NAMED = 5
_LONGEST_TEXT = 1800  # Discord takes 2,000 characters, and Slack and Mattermost more.
_LONGEST_RUN, _LONGEST_SOURCE, _LONGEST_HOST, _LONGEST_DETAIL = 160, 80, 64, 400
_LONGEST_LABEL, _LONGEST_LABELS = 100, 350

# Chats differ in how they escape, and the kind of a hook is not known. So each of these gives way to its
# full-width twin, which looks the same and means nothing to any of them.
_MARKUP = re.compile(
    r"""
      [<>]                                    # Slack's mentions and links, and HTML
    | (?<![^\W_])@ | @(?!\d[\d.]{0,4}+(?!\w|-\D))  # A mention, but not mAP@0.5
    | &(?=\#?\w+;)                            # An entity, which may spell any of these
    | (?<=\])\(                               # A Markdown link
    | (?<!\bs3)(?<!\bgs)(?<!\boss):(?=//) | (?<=mailto): | (?<=(?<![a-z])tel): | (?<=www)\.
    | (?<![^\W_])[\#~](?=[^\W\d])             # A link to a channel
    | (?P<mark>[*`~$])(?=.*(?P=mark)) | \|(?=\|)
    | (?<![^\W_])_(?=.*_(?![^\W_]))           # Emphasis, which an underscore within a word does not start
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)


def gravity(notice: Notice) -> int:
    """The lower, the graver."""
    return _GRAVITY[notice.event]


def text_of(notice: Notice) -> str:
    alarm = ALARM if notice.event in CRITICAL else ""
    return _disarmed(f"{alarm}{_sentences(notice)}{_labels(notice.labels)}")


def digest_of(notices: Sequence[Notice], shared_labels: Mapping[str, str]) -> str:
    """They come with the gravest first."""
    counts = Counter(notice.event for notice in notices)
    alarm = ALARM if notices[0].event in CRITICAL else ""
    summary = ", ".join(f"{count:,} {_WORDS[event][1]}" for event, count in counts.items())
    lines = [f"{alarm}Runs: {summary}.{_labels(shared_labels)}"]
    for notice in notices[:_MOST_NAMED]:
        own_labels = {key: value for key, value in notice.labels.items() if key not in shared_labels}
        line = f"\N{BULLET} {_sentences(notice)}{_labels(own_labels)}"
        if sum(map(len, lines)) + len(line) > _LONGEST_TEXT:
            break
        lines.append(line)
    if more := len(notices) - len(lines) + 1:
        lines.append(f"And {more:,} more.")
    return _disarmed("\n".join(lines))


def _sentences(notice: Notice) -> str:
    source = re.sub(f"^{re.escape(notice.host)}:(?=/(?!/))", "", notice.source)  # The host is said once.
    if notice.run == ".":
        name = _fitted(source, _LONGEST_RUN)
    else:
        name = f"{_fitted(notice.run, _LONGEST_RUN)} in {_fitted(source, _LONGEST_SOURCE)}"
    host = notice.host and f" on {_fitted(notice.host, _LONGEST_HOST)}"
    detail, step = _fitted(notice.detail, _LONGEST_DETAIL), ""
    if notice.step is not None and not re.search(rf"\bsteps? {notice.step:,}(?!,?\d)", detail, re.IGNORECASE):
        step = f", at step {notice.step:,}"
    return f"{_WORDS[notice.event][0]}: {name}{host}{step}. {detail}".rstrip()


def _labels(labels: Mapping[str, str]) -> str:
    shown = ", ".join(_fitted(f"{key}={value}", _LONGEST_LABEL) for key, value in labels.items())
    return shown and f" ({_fitted(shown, _LONGEST_LABELS)})"


def _fitted(text: str, most: int) -> str:
    """The end of a path tells it from its neighbours, so more of that is kept."""
    if len(text := printable(text)) <= most:
        return text
    start = most // 3
    return f"{text[:start]}\N{HORIZONTAL ELLIPSIS}{text[start + 1 - most :]}"


def _disarmed(text: str) -> str:
    return _MARKUP.sub(lambda mark: chr(ord(mark[0]) + 0xFEE0), text)
