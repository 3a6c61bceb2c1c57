"""Sends a remote store's requests: counts them, rides out hiccups, and makes any failure a StoreError."""

import errno
import os
import random
import re
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from tbwatch.errors import StoreError
from tbwatch.storage.location import Location
from tbwatch.storage.protocol import Observer

T = TypeVar("T")

_PAUSES = (0.2, 0.8)  # A store's odd 503 is normal, and is not worth a log line.
_LONGEST_CAUSE = 400
_SECRET_NAME = re.compile(r"key|secret|token|password|credential|connection_string|authorization", re.I)


class Sender:
    def __init__(self, location: Location, timeout: float, observer: Observer) -> None:
        self._timeout = timeout
        self._count = observer.count
        variables = {name: value for name, value in os.environ.items() if name.startswith(("AWS_", "OSS_"))}
        secrets = {
            secret.strip() for secret in (*location.secrets, *_secrets({**variables, **location.options}))
        }
        # Clients quote what they were given. One too short to be a secret would only garble the message.
        self._secrets = sorted((secret for secret in secrets if len(secret) >= 6), key=len, reverse=True)

    def send(self, kind: str, request: Callable[[], T]) -> T:
        pauses = list(_PAUSES)
        while True:
            started = time.monotonic()
            self._count(kind)
            try:
                return request()
            except FileNotFoundError:
                raise FileNotFoundError(errno.ENOENT, "No such file in the store") from None
            except Exception as error:  # Each client has errors of its own, and few are OSErrors.
                timed_out = time.monotonic() - started >= self._timeout * 0.95
                fault = self._fault(error, timed_out)
            if timed_out or not fault.may_pass or not pauses:
                raise fault
            time.sleep(pauses.pop(0) * random.uniform(0.5, 1))

    def connect(self, make: Callable[[], T]) -> T:
        """Making a client looks up credentials, and may fail as a request does."""
        try:
            return make()
        except StoreError as error:
            fault = self._fault(error, timed_out=False)
        except Exception as error:
            may_pass = isinstance(error, ConnectionError | TimeoutError)
            remedy = "Check the URL, the credentials, and that any endpoint starts with http:// or https://."
            message = f"The store cannot be opened: {self._quote(error)}. {remedy}"
            fault = StoreError(message, "connect", may_pass=may_pass)
        raise fault  # Outside the handlers, so that the client's own error is not chained to it.

    def _fault(self, error: Exception, timed_out: bool) -> StoreError:
        if isinstance(error, StoreError):
            return StoreError(self._without_secrets(str(error)), error.cause, may_pass=error.may_pass)
        if isinstance(error, PermissionError) or getattr(error, "status", None) in (401, 403):
            message = f"Access was denied: {self._quote(error)}. Check the credentials, and what they may do."
            return StoreError(message, "denied", may_pass=False)
        if timed_out:
            message = f"The store did not answer for {self._timeout:g}s. Check the endpoint and the network."
            return StoreError(message, "timeout", may_pass=True)
        message = f"No whole reply came: {self._quote(error)}."
        return StoreError(f"{message} Check the endpoint and the network.", "network", may_pass=True)

    def _quote(self, error: Exception) -> str:
        text = self._without_secrets(f"{type(error).__name__}: {error}")
        return " ".join(text.split())[:_LONGEST_CAUSE].rstrip(".: ")

    def _without_secrets(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return re.sub(r"://[^/\s]*@", "://***@", text)  # A proxy's or an endpoint's password.


def _secrets(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, Mapping):
            yield from _secrets(value)
        elif isinstance(value, str) and _SECRET_NAME.search(name) and not os.path.isfile(value):
            yield value
