"""Which files belong to the pod or the command that a watcher lives and ends with."""

import os
import socket
from enum import IntEnum

from tbwatch.analysis.facts import LEAST_LIMIT, Ending, FileFacts, Keeper
from tbwatch.health import processes

STAND_IN = ".0.command"  # Ends the name of the file that stands for a command which has written none.


class Claim(IntEnum):
    NONE = 0
    LIKELY = 1  # It counts only while no claim is sure.
    SURE = 2


class Pod:
    """A sidecar's. Its containers have one host name, which is in the names of their files."""

    keeper = Keeper.POD

    def __init__(self, began: float) -> None:
        self.began = began

    def claim(self, file: FileFacts, *, is_on_this_machine: bool) -> Claim:
        if not file.is_live and (file.is_copy or file.last_write < self.began - LEAST_LIMIT):
            return Claim.NONE
        if processes.is_this_host(file.origin):
            return Claim.SURE
        # Elsewhere, as with Compose, a sidecar may have a host name of its own.
        may_be_ours = is_on_this_machine or file.began >= self.began - 1
        return Claim.LIKELY if may_be_ours and "KUBERNETES_SERVICE_HOST" not in os.environ else Claim.NONE

    def end(self, file: FileFacts, now: float) -> None:
        file.end(Ending.POD, now)


class Command:
    """That of `tbwatch exec`."""

    keeper = Keeper.COMMAND

    def __init__(self, began: float, parent: int) -> None:
        self.began = began
        self.pid: int | None = None  # Once it runs.
        self.exit_status: int | None = None  # Negative for a signal.
        self.signal = 0  # The last with which it was told to stop.
        self._parent = parent
        self._pids: set[int] = set()  # Of its children that were seen. One may leave a last file as it ends.
        self._descends: dict[str, bool] = {}

    @property
    def stand_in(self) -> str:
        return f"events.out.tfevents.{int(self.began)}.{socket.gethostname()}.{self.pid or 0}{STAND_IN}"

    def meet(self, path: str, writer: int) -> None:
        """While that process lives."""
        if (descends := processes.descends_from(writer, self._parent)) is not None:
            self._descends[path] = descends
            self._pids |= {writer} if descends else set()

    def claim(self, file: FileFacts, *, is_on_this_machine: bool) -> Claim:
        if (file.origin.created or 0) < int(self.began) or file.name.endswith(STAND_IN):
            return Claim.NONE
        is_here, descends = processes.is_this_host(file.origin), self._descends.get(file.path)
        if descends or (is_here and file.pid and (file.pid == self.pid or file.pid in self._pids)):
            return Claim.SURE
        # Its writer was gone before it was seen, or is in a container.
        return Claim.LIKELY if descends is None and (is_here or is_on_this_machine) else Claim.NONE

    def end(self, file: FileFacts, now: float) -> None:
        file.end(Ending.COMMAND, now, self.exit_status or 0, self.signal)
