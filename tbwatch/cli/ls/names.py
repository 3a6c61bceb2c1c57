"""Long names, made short by leaving out what does not tell them apart."""

import re
from collections import defaultdict
from collections.abc import Sequence
from os.path import commonprefix

from rich.cells import cell_len, set_cell_size

# A number stays with the word before it, as in version_6 and lr=1e-4.
_WORD = re.compile(r"((?:[^/_,\s\0-]|[_-](?=\d))*)([/_,\s\0-]*)")

Words = list[tuple[str, str]]  # Each with what follows it. NUL stands for what is left out.


def shortened(names: Sequence[str], gap: str) -> list[str]:
    """Less the words that all share. Each of several sweeps then drops its own, but for the first."""
    distinct = list(dict.fromkeys(names))
    lists = _without_shared(list(map(_words, distinct)))
    for places in _alike([_first(words) for words in lists]):
        for place, words in zip(places, _within([lists[each] for each in places]), strict=True):
            lists[place] = words
    short = {name: _spelt(words, gap) or name for name, words in zip(distinct, lists, strict=True)}
    return [short[name] for name in names] if len(set(short.values())) == len(distinct) else list(names)


def all_cut(names: Sequence[str], width: int, gap: str) -> list[str]:
    """Those that would read the same first lose the words that they share."""
    distinct = list(dict.fromkeys(names))
    short = {name: cut(name, width, gap) for name in distinct}
    for places in _alike(list(short.values())):
        lists = _within([_words(distinct[place].replace(gap, "\0")) for place in places])
        short |= {
            distinct[at]: cut(_spelt(words, gap), width, gap) for at, words in zip(places, lists, strict=True)
        }
    for places in _alike(list(short.values())):  # They differ in the middle of a long word.
        family = [distinct[place] for place in places]
        ending = commonprefix([name[::-1] for name in family])[::-1]  # noqa: RUF071
        short |= {name: cut(name.removesuffix(ending) + gap, width, gap) for name in family if ending}
    return [short[name] for name in names]


def cut(text: str, width: int, gap: str) -> str:
    """From the middle, since names differ at both ends."""
    if cell_len(text) <= width:
        return text
    room = max(width - len(gap), 0)
    start, end = set_cell_size(text[:width], room // 2), set_cell_size(text[-width:][::-1], room - room // 2)
    return start.rstrip() + gap + end.rstrip()[::-1]


def _words(name: str) -> Words:
    return _WORD.findall(name)[:-1]


def _first(words: Words) -> str:
    return next((word for word, _ in words if word), "")


def _alike(texts: Sequence[str]) -> list[list[int]]:
    """The places of each that comes several times."""
    places = defaultdict(list)
    for place, text in enumerate(texts):
        places[text].append(place)
    return [each for each in places.values() if len(each) > 1]


def _within(family: list[Words]) -> list[Words]:
    return _without_shared(family, kept=_first(family[0]))


def _without_shared(lists: list[Words], kept: str = "") -> list[Words]:
    if len(lists) < 2:
        return lists
    shared = set.intersection(*({word for word, _ in words} for words in lists)) - {kept}
    return [[("", "\0") if word in shared else (word, after) for word, after in words] for words in lists]


def _spelt(words: Words, gap: str) -> str:
    text = "".join(word + after for word, after in words)
    return re.sub(r"[/_,\s-]*\0+", "\0", text).strip("\0").replace("\0", gap)
