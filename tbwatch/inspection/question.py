"""Narrows an inspection to one tag, and finds the tags that may have been meant."""

from dataclasses import replace
from difflib import SequenceMatcher

from tbwatch.inspection.report import Answer, Run

_NEAR_MATCHES = 5
_NEAR_ENOUGH = 0.6


def narrowed(run: Run, answer: Answer) -> Run | None:
    """Adds the run to the answer. None if it has neither the tag nor a problem that could hide it."""
    scalars = [found for found in run.scalars if found.tag == answer.name]
    non_scalars = [found for found in run.non_scalars if found.tag == answer.name]
    answer.runs += bool(scalars or non_scalars)
    answer.scalars += sum(found.count for found in scalars)
    answer.non_scalars += sum(found.count for found in non_scalars)
    tags = {*answer.near, *(found.tag for found in run.scalars), *(found.tag for found in run.non_scalars)}
    ranked = sorted((-_likeness(answer.name, tag), tag) for tag in tags - {answer.name})
    answer.near = [tag for score, tag in ranked[:_NEAR_MATCHES] if -score >= _NEAR_ENOUGH]
    if scalars or non_scalars or any(file.problem_count for file in run.files):
        return replace(run, scalars=scalars, non_scalars=non_scalars)
    return None


def _likeness(asked: str, tag: str) -> float:
    """Writers put prefixes and suffixes on tags, so one name within the other is always near."""
    asked, tag = asked.casefold(), tag.casefold()
    is_part = asked in tag or (len(tag) > 2 and tag in asked)
    return SequenceMatcher(None, asked, tag).ratio() + is_part
