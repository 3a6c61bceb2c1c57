"""The tokens that are valid now: those of the two options, and those of a file that may change."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import structlog
from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from tbwatch.common.text import counted
from tbwatch.config.layers import parse, read_settings
from tbwatch.config.token_file import Side, TokenTable, digests_of, token_tables
from tbwatch.errors import ConfigError
from tbwatch.notify.recipients import Recipient, recipients_of
from tbwatch.server.scope import NOTHING, Scope

log = structlog.get_logger()

_NOUN = "tokens file"
_REMEMBERED = 10_000
REREAD_PATIENCE = 1.0  # The file may be on a mount that hangs.


class Holder(NamedTuple):
    name: str  # Empty for the token of an option.
    scopes: Mapping[Side, Scope]


class Audience(NamedTuple):
    """A recipient, and the sources that it is told of."""

    recipient: Recipient
    scope: Scope


class Keyring:
    """For any thread. A token is looked up by its digest, so the time that takes tells nothing of it."""

    def __init__(self, options: Mapping[Side, str], path: str | None) -> None:
        self.sides_of_options, self.path = set(options), path
        self.audiences: Mapping[str, Audience] = {}  # By the recipient's key.
        self._of_options = [
            TokenTable("", digests_of(options[side]), (side,), ("*",), ()) for side in options
        ]
        self._tables_of = _by_digest(self._of_options)
        self._removed: dict[bytes, str] = {}
        self._tables: Sequence[TokenTable] = ()
        self._data: bytes | None = None  # As last read, whole or broken.
        self._fault: str | None = None
        self._reading = threading.Lock()
        self._recipient_of = lru_cache(_REMEMBERED)(_recipient_of)
        if path:
            self._data = read_settings(path, _NOUN)
            self._take(path, self._data)

    def holder_of(self, token: str) -> Holder | None:
        found = {table for digest in digests_of(token) for table in self._tables_of.get(digest, ())}
        if len({table.name for table in found}) != 1:  # Two teams' hashes may be of one token.
            return None
        scopes: dict[Side, Scope] = {}
        for table in found:
            scopes |= {side: scopes.get(side, NOTHING).widened(table.sources) for side in table.can}
        return Holder(table.name, scopes)

    def former_name_of(self, token: str) -> str | None:
        return next(filter(None, map(self._removed.get, digests_of(token))), None)

    def refresh(self) -> None:
        if self.path and self._reading.acquire(timeout=REREAD_PATIENCE):
            try:
                self._refresh(self.path)
            finally:
                self._reading.release()

    def collect(self) -> Iterator[Metric]:
        if self.path:
            meaning = "0 while the tokens file is broken, and the tokens from before stay in force."
            yield GaugeMetricFamily("tbwatch_server_tokens_valid", meaning, not self._fault)

    def _refresh(self, path: str) -> None:
        try:
            before, self._data = self._data, None
            self._data = read_settings(path, _NOUN)
            if self._data != before:
                self._take(path, self._data)
        except ConfigError as error:
            if str(error) != self._fault:
                log.error(
                    "tokens_broken", message=f"{error} Until then, the tokens from before stay in force."
                )
            self._fault = str(error)

    def _take(self, path: str, data: bytes) -> None:
        tables = token_tables(data, path)
        audiences = self._audiences(path, tables)
        for table in tables:
            if any(table.digests & each.digests for each in self._of_options):
                raise ConfigError(
                    f"{path}: {table.name!r} has the server's read or write token, which is for all sources. "
                    "Give it a token of its own."
                )
        for key in self.audiences.keys() - audiences.keys():
            message = f"A URL of `notify` has left {path}, so it is told nothing more."
            log.warning("notify_removed", message=message, recipient=self.audiences[key].recipient.name)
        removed = self._removed | {digest: each.name for each in self._tables for digest in each.digests}
        self._removed = dict([*removed.items()][-_REMEMBERED:])
        self._tables_of = _by_digest([*self._of_options, *tables])
        self.audiences, self._tables, self._fault = audiences, tables, None
        log.info(
            "tokens_read",
            message=f"{path} has {counted(len(tables), 'table')}.",
            notify=[f"{each.name}:{self._recipient_of(url).name}" for each in tables for url in each.notify],
        )

    def _audiences(self, path: str, tables: Sequence[TokenTable]) -> dict[str, Audience]:
        audiences: dict[str, Audience] = {}
        for table in tables:
            for url in table.notify:
                recipient = parse(lambda url: self._recipient_of(str(url)), url, f"{path}: {table.name!r}")
                scope = audiences[recipient.key].scope if recipient.key in audiences else NOTHING
                audiences[recipient.key] = Audience(recipient, scope.widened(table.sources))
        return audiences


def _by_digest(tables: Sequence[TokenTable]) -> dict[bytes, list[TokenTable]]:
    found: dict[bytes, list[TokenTable]] = {}
    for table in tables:
        for digest in table.digests:
            found.setdefault(digest, []).append(table)
    return found


def _recipient_of(url: str) -> Recipient:
    """Its name stands in the open metrics, where even a host could tell the team."""
    (recipient,) = recipients_of([url])
    return replace(recipient, name=f"team-{recipient.key[:6]}")
