"""A sink's token and CA file, from `TBWATCH_<KIND>_*` variables or the keys of its [[sink]] table."""

import os
from collections.abc import Callable, Mapping

from tbwatch.config import values
from tbwatch.config.layers import parse
from tbwatch.sinks.protocol import SinkContext
from tbwatch.sinks.web import Access, trusting
from tbwatch.stats.tokens import read_token


def bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}


class Credentials:
    KEYS = ("token_file", "ca_file")

    def __init__(self, context: SinkContext, kind: str) -> None:
        self._prefix = f"TBWATCH_{kind.upper().replace('-', '_')}_"
        self.secrets_go = f"a token goes in {self._prefix}TOKEN"
        self._token_file = self._path(context, "token_file")
        self._ca_file = self._path(context, "ca_file")

    def read(self, as_headers: Callable[[str], Mapping[str, str]] = bearer) -> Access:
        """Reads the files anew, so a corrected token needs no restart."""
        token = read_token(self._token_file, self._prefix + "TOKEN")
        where = self._token_file or self._prefix + "TOKEN"
        return Access(
            tls=trusting(self._ca_file),
            headers=as_headers(token) if token else {},
            secrets=[token] if token else [],
            if_denied=f"Check the token in {where}." if token else f"Set {where}.",
            if_untrusted=f"For a private CA, set {self._prefix}CA_FILE or ca_file.",
        )

    def _path(self, context: SinkContext, key: str) -> str | None:
        given = context.options.get(key, os.environ.get(self._prefix + key.upper(), "").strip() or None)
        return None if given is None else str(parse(values.path, given, key))
