"""A tensor with no metadata is a scalar if an earlier record or file of its run has declared its tag."""

from collections.abc import Iterable, Set

from tbwatch.common.text import natural_order


class Declarations:
    """The tags that a run has declared so far, each with the first file that does. It never changes."""

    def __init__(self, first_files: dict[str, str]) -> None:
        self.first_files = first_files
        self._last = max(set(first_files.values()), key=natural_order, default="")
        self._by_file: dict[str, set[str]] = {}

    def before(self, name: str) -> set[str]:
        """Those that hold at the start of that file, whichever file happened to be read first."""
        own = natural_order(name)
        return {tag for tag, file in self.first_files.items() if natural_order(file) < own}

    def within(self, name: str) -> Set[str]:
        """Those that hold as far as that file was read."""
        if not self.first_files or natural_order(self._last) <= natural_order(name):
            return self.first_files.keys()
        if name not in self._by_file:
            own = (tag for tag, file in self.first_files.items() if file == name)
            self._by_file[name] = self.before(name).union(own)
        return self._by_file[name]

    def adding(self, tags: Iterable[str], name: str) -> "Declarations":
        return Declarations(self.first_files | dict.fromkeys(tags, name))
