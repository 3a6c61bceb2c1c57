"""What the user asks to see. These are flags only: no variable or file has them."""

from typing import NamedTuple

from tbwatch.config import values
from tbwatch.config.options import Option

# fmt: off
_CHOICES = [
    Option("run", values.globs, "GLOB", "only these runs; * also matches /", True),
    Option("filter", values.globs, "TEXT", "only runs that pass, as in 'lr<0.01 opt=sgd resnet'", True),
    Option("tag", values.globs, "GLOB,...", "show these tags, or min(TAG) and the like", True),
    Option("column", values.globs, "COLUMN,...", "show these, whatever else must go", True),
    Option("sort", values.name, "COLUMN", "sort by this; for a tag, the best first"),
    Option("best", values.positive_integer, "N", "only the first N, by --sort or by the first tag"),
    Option("group_by", values.globs, "KEY,...", "a row for each value, with mean, spread and count", True),
]
# fmt: on
CHOICES = {option.key: option for option in _CHOICES}


class Request(NamedTuple):
    is_json: bool
    reverse: bool
    run: tuple[str, ...] = ()
    filter: tuple[str, ...] = ()
    tag: tuple[str, ...] = ()
    column: tuple[str, ...] = ()
    sort: str | None = None
    best: int | None = None
    group_by: tuple[str, ...] = ()
