"""Where messages wait until they are sent. A watcher keeps them in its state, and a server in its store."""

from collections.abc import Sequence
from typing import Protocol


class Outbox(Protocol):
    """Each recipient has its own queue, under a key that does not reveal its URL.

    An item is text that only `Notifier` makes and reads. The calls come from its threads, and may raise.
    A number is never given out again, since a call that raised is repeated.
    """

    def waiting(self, recipient: str, limit: int) -> list[tuple[int, str]]:
        """The oldest items, each with its number."""

    def replace(self, recipient: str, numbers: Sequence[int], item: str | None) -> None:
        """Durably and at once. `item` takes the place and the number of the first, and the others go."""
