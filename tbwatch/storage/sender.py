"""Sends a remote storage's requests: counts them, rides out hiccups, and makes any failure a RemoteError."""

import errno
import os
import random
import re
import time
from collections.abc import Callable
from typing import TypeVar

from tbwatch.common.secrets import blanked, secrets_among
from tbwatch.errors import RemoteError
from tbwatch.storage.location import Location
from tbwatch.storage.protocol import Observer

T = TypeVar("T")

_PAUSES = (0.2, 0.8)  # A bucket's odd 503 is normal, and is not worth a log line.
_LONGEST_CAUSE = 400
_VARIABLES = ("AWS_", "OSS_", "AZURE_STORAGE_", "AZURE_CLIENT_")  # Some of these hold secrets.


class Sender:
    def __init__(self, location: Location, timeout: float, observer: Observer) -> None:
        self._timeout = timeout
        self._count = observer.count
        variables = {name: value for name, value in os.environ.items() if name.startswith(_VARIABLES)}
        self._secrets = secrets_among(variables, location.options, known=location.secrets)

    def send(self, kind: str, request: Callable[[], T]) -> T:
        pauses = list(_PAUSES)
        while True:
            started = time.monotonic()
            self._count(kind)
            try:
                return request()
            except FileNotFoundError:
                raise FileNotFoundError(errno.ENOENT, "No such file in the storage") from None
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
        except RemoteError as error:
            fault = self._fault(error, timed_out=False)
        except Exception as error:
            may_pass = isinstance(error, ConnectionError | TimeoutError)
            remedy = "Check the URL, the credentials, and that any endpoint starts with http:// or https://."
            if re.search("libhdfs|libjvm", str(error)):
                remedy = "hdfs:// needs Java and Hadoop's libhdfs. Install them, or use webhdfs://."
            message = f"The storage cannot be opened: {self._quote(error)}. {remedy}"
            fault = RemoteError(message, "connect", may_pass=may_pass)
        raise fault  # Outside the handlers, so that the client's own error is not chained to it.

    def _fault(self, error: Exception, timed_out: bool) -> RemoteError:
        if isinstance(error, RemoteError):
            return RemoteError(blanked(str(error), self._secrets), error.cause, may_pass=error.may_pass)
        if isinstance(error, PermissionError) or getattr(error, "status", None) in (401, 403):
            message = f"Access was denied: {self._quote(error)}. Check the credentials, and what they may do."
            return RemoteError(message, "denied", may_pass=False)
        if timed_out:
            message = (
                f"The storage did not answer for {self._timeout:g}s. Check the endpoint and the network."
            )
            return RemoteError(message, "timeout", may_pass=True)
        message = f"No whole reply came: {self._quote(error)}."
        return RemoteError(f"{message} Check the endpoint and the network.", "network", may_pass=True)

    def _quote(self, error: Exception) -> str:
        text = blanked(f"{type(error).__name__}: {error}", self._secrets)
        return " ".join(text.split())[:_LONGEST_CAUSE].rstrip(".: ")
