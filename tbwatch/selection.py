"""Which runs and tags are wanted, and the labels that go with them."""

import fnmatch
import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


class Shard(NamedTuple):
    """One of `total` shares of the runs. Every release must give a run the same one."""

    number: int
    total: int

    def owns(self, run: str) -> bool:
        """A jump consistent hash: one more shard takes its part from the others, and nothing else moves."""
        key = int.from_bytes(hashlib.sha256(run.encode()).digest()[:8])
        owner, jump = 0, 0
        while jump < self.total:
            key = (key * 2862933555777941757 + 1) % 2**64
            owner, jump = jump, ((jump + 1) << 31) // ((key >> 33) + 1)
        return owner == self.number


@dataclass(frozen=True)
class Globs:
    """Include and exclude patterns. `*` also matches `/`, and exclusion wins."""

    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    shard: Shard | None = None  # Narrows a source's runs further.

    def admits(self, name: str) -> bool:
        return self.matches(name) and (self.shard is None or self.shard.owns(name))

    def matches(self, name: str) -> bool:
        return not self.excludes(name) and (not self.include or matches_any(name, self.include))

    def excludes(self, name: str) -> bool:
        return bool(self.exclude) and matches_any(name, self.exclude)

    def may_admit_below(self, directory: str) -> bool:
        """False only if no name that starts with `directory/` can be admitted."""
        prefix = directory + "/"
        if any(glob.endswith("*") and fnmatch.fnmatchcase(prefix, glob) for glob in self.exclude):
            return False
        return any(stem.startswith(prefix) or prefix.startswith(stem) for stem in self.prefixes())

    def prefixes(self) -> list[str]:
        """Each name that is admitted starts with one of these."""
        return [re.split(r"[*?\[]", glob)[0] for glob in self.include] or [""]


def matches_any(name: str, globs: Iterable[str]) -> bool:
    # Sweeps put brackets in run names, so a name always matches itself.
    return any(name == glob or fnmatch.fnmatchcase(name, glob) for glob in globs)


@dataclass(frozen=True)
class Selection:
    runs: Globs = Globs()
    tags: Globs = Globs()
    labels: Mapping[str, str] = field(default_factory=dict)
