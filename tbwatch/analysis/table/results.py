"""Which tags say how well a run did, and which of their ends is the good one."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal

from tbwatch.analysis.incidents.tags import Folder, Meaning, Role, is_evaluation, meaning_of, words_of

End = Literal["min", "max"]

_LOW = re.compile(
    r"\w*loss|losses|nll|xent|\w*crossentropy|err|errors?|r?mse|mae|mape|ppl|perplexity|[wc]er|eer|fid|lpips"
    r"|bp[bcd]|regret|cost|ece|brier"
)
_HIGH = re.compile(
    r"\w*accuracy|acc|accuracies|rewards?|rew|returns?|scores?|success|win|precision|recall|f1|r2|auc|auroc"
    r"|auprc|m?ap|m?iou|dice|\w*bleu|rouge\w*|meteor|cider|psnr|ssim|ndcg|mrr|mcc|matthews|pearsonr?"
    r"|spearmanr?|em|top|fitness|likelihood"
)
# With one of these, a tag is about a result, or a setting of it, and is none itself.
_ASIDE = re.compile(
    r"std|stddev|var|variance|time|timers?|timing|runtime|seconds?|ms|scaler?|weights?|coeff?|lr|learning"
    r"|count|num|len|length|grad|fraction|patience|threshold"
)
_BOOKKEEPING = re.compile(r"hp|epochs?|steps?|iter|iterations?|flos|norm")
_EXTREME = frozenset({"min", "max", "best"})
_NO_FOLDER = Folder.of("")
_MOST_DEFAULTS = 3


@lru_cache(maxsize=4096)
def best_end(tag: str) -> End | None:
    """None if its name does not say."""
    words = _words(tag)
    if any(map(_ASIDE.fullmatch, words)) and not _is_loss(tag):
        return None
    if _is_loss(tag) or any(map(_LOW.fullmatch, words)):  # First, for `reward_loss` and `top1_error`.
        return "min"
    return "max" if any(map(_HIGH.fullmatch, words)) else None


def default_tags(runs_with: Mapping[str, int]) -> list[str]:
    """A few that say which run won, the most telling first. `runs_with` counts the runs that have each."""

    def preference(tag: str) -> tuple[object, ...]:
        words = _words(tag)
        is_indirect = "hparam" in words or not _EXTREME.isdisjoint(words)
        is_overall = not {"map", "mean"}.isdisjoint(words)
        return -runs_with[tag], is_indirect, not is_overall, len(words), "test" in words, tag

    tags = sorted(runs_with, key=preference)
    kinds = {_kind(tag): tag for tag in reversed(tags) if best_end(tag)}
    if not kinds:
        return [tag for tag in tags if not _is_bookkeeping(tag)][:_MOST_DEFAULTS]
    most = max(runs_with[tag] for tag in kinds.values())
    order = sorted(kinds, key=lambda kind: (2 * runs_with[kinds[kind]] < most, kind))
    has_whole_loss = not {0, 3}.isdisjoint(kinds)
    return [kinds[kind] for kind in order if kind < 5 or not has_whole_loss][:_MOST_DEFAULTS]


def _kind(tag: str) -> int:
    """One tag of each kind is shown, in this order."""
    meaning = _meaning(tag)
    evaluates = is_evaluation(tag)
    if _is_loss(tag):
        is_term = bool(meaning.term or meaning.shows)
        return (5 if evaluates else 6) if is_term else (0 if evaluates else 3)
    if evaluates or (tag.startswith(("metrics/", "hparam/")) and "train" not in _words(tag)):
        return 1
    return 2 if meaning.shows == "rl" else 4


def _is_bookkeeping(tag: str) -> bool:
    return any(_ASIDE.fullmatch(word) or _BOOKKEEPING.fullmatch(word) for word in _words(tag))


def _is_loss(tag: str) -> bool:
    return _meaning(tag).role in (Role.TRAINING, Role.EVALUATION)


def _meaning(tag: str) -> Meaning:
    return meaning_of(tag.removeprefix("hparam/"), _NO_FOLDER, ())


def _words(tag: str) -> list[str]:
    """With those that hold a digit or mix their case, which `words_of` takes apart."""
    tag = re.sub("mAP|IoU", lambda name: name[0].lower(), tag)
    return words_of(tag) + re.findall(r"(?<![a-z])(?:f1|r2)(?!\d)", tag.lower())
