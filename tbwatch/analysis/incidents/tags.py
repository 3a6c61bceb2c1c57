"""What a tag is, by its name."""

import re

_EVALUATION = frozenset({"val", "valid", "validation", "validate", "eval", "evaluation", "test", "dev"})


def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def is_evaluation(name: str) -> bool:
    """For a tag or a folder's name."""
    return not _EVALUATION.isdisjoint(words(name))
