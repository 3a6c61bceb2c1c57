"""Which living process writes which of a source's files."""

from collections.abc import Iterator

from tbwatch.analysis.case import Case
from tbwatch.analysis.facts import FileFacts
from tbwatch.health import processes

Writer = tuple[int, int]  # A process's id and token.


class Writers:
    def __init__(self) -> None:
        self._files: dict[Writer, set[tuple[Case, str]]] = {}

    def follow(self, case: Case) -> None:
        for file in (file for file in case.files.values() if file.process is not None):
            if not processes.is_this_host(file.origin):  # The state has moved to another machine.
                file.process = None
            elif file.pid and file.process is not None:
                self._files.setdefault((file.pid, file.process), set()).add((case, file.name))

    def dead(self) -> list[Writer]:
        return [writer for writer in self._files if not processes.lives(*writer)]

    def files_of(self, writer: Writer) -> Iterator[tuple[Case, str]]:
        return ((case, name) for case, name in self._files.get(writer, ()) if name in case.files)

    def last_write_by(self, file: FileFacts) -> float:
        """Of its process, in this source."""
        own = self.files_of((file.pid or 0, file.process or 0))
        return max((case.files[name].last_write for case, name in own), default=0.0)

    def drop(self, writer: Writer) -> None:
        del self._files[writer]
