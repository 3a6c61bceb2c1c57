"""Lists chosen stretches of a bucket's sorted keys in the fewest pages.

A stem is a key prefix. One page can cover many stems that lie close, and the keys between stems that
lie far apart are leapt over. A cloud that cannot leap is asked for one whole prefix at a time.
"""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from operator import itemgetter

from tbwatch.errors import RemoteError
from tbwatch.storage.clients.protocol import LONG_PAGE_SIZE, PAGE_SIZE, Page, Query

LAST = "\U0010ffff"  # Sorts after whatever else follows a prefix.

_STRIDE = 50


class Stems:
    def __init__(self, stems: Iterable[str]) -> None:
        self.sorted: list[str] = []
        for stem in sorted(stems):
            if not (self.sorted and stem.startswith(self.sorted[-1])):
                self.sorted.append(stem)

    def cover(self, key: str) -> bool:
        index = bisect_right(self.sorted, key)
        return index > 0 and key.startswith(self.sorted[index - 1])


class Milestones:
    """Every 50th key of a listing, to tell how many keys lie between two others."""

    def __init__(self) -> None:
        self._keys: list[str] = []
        self._seen = 0

    def add(self, page: Page) -> None:
        self._keys += (stored.key for stored in page.objects[-self._seen % _STRIDE :: _STRIDE])
        self._keys.sort()  # Not every cloud has.
        self._seen += len(page.objects)

    def plan(self, stems: Stems) -> Iterator[tuple[list[str], int]]:
        """Groups of stems that are worth listing together, each with the size of its first page."""
        groups: list[list[str]] = []
        for stem in stems.sorted:
            if not groups or self._about(groups[-1][-1], stem) > PAGE_SIZE:
                groups.append([])
            groups[-1].append(stem)
        for group in groups:
            # A page costs the same at any size, but its bytes do not.
            span = self._about(group[0], group[-1] + LAST) + 3 * _STRIDE
            yield group, PAGE_SIZE if len(group) == 1 else min(span, PAGE_SIZE)

    def prefixes(self, stems: Stems, listed: Stems) -> Iterator[str]:
        """For a cloud that cannot leap: stems share their prefix where few other keys have it.

        Nothing is known of the keys that were not `listed`.
        """
        groups = [stems.sorted] if stems.sorted else []
        while groups:
            prefix = _shared_prefix(group := groups.pop())
            worth = min((len(group) - 1) * PAGE_SIZE, LONG_PAGE_SIZE)
            if len(group) == 1 or (listed.cover(prefix) and self._about(prefix, prefix + LAST) <= worth):
                yield prefix
            else:
                groups += (list(part) for _, part in groupby(group, itemgetter(len(prefix))))

    def _about(self, first: str, last: str) -> int:
        return (bisect_left(self._keys, last) - bisect_left(self._keys, first)) * _STRIDE


def sweep(
    ask: Callable[[Query], Page],
    stems: list[str],
    size: int = PAGE_SIZE,
    skip_to: Callable[[str], str] = lambda key: "",
) -> Iterator[Page]:
    """Pages that hold every key with one of the sorted stems, and maybe others.

    `skip_to` may name a later key up to which nothing is wanted.
    """
    left = deque(stems)
    prefix = _shared_prefix(stems)
    after, token = stems[0][:-1], ""
    while True:
        page = ask(Query(prefix, after if after.startswith(prefix) else "", token, size))
        yield page
        if not page.token:
            return
        if page.token == token:
            raise RemoteError(
                "The listing goes round in circles. Check the endpoint.", "listing", may_pass=True
            )
        token, size = page.token, PAGE_SIZE
        if page.objects:  # A page with a filter can be empty and still not be the last.
            last = page.objects[-1].key
            while left and last > left[0] + LAST:
                left.popleft()
            if not left:
                return
            # Never the same leap twice, in case the server ignores it.
            if (leap := max(left[0][:-1], skip_to(last))) > max(last, after):
                after, token = leap, ""


def _shared_prefix(stems: list[str]) -> str:
    """They are sorted."""
    prefix = stems[0]
    while not stems[-1].startswith(prefix):
        prefix = prefix[:-1]
    return prefix
