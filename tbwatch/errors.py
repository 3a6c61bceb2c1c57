"""Errors that are the user's to fix. Each message names the cause and the remedy."""

import errno
import sqlite3
from enum import IntEnum


class Exit(IntEnum):
    DELIVERED = 0
    INCOMPLETE = 1
    USAGE = 2
    LEFT_OUT = 3  # Damage, or points that a sink refused. Another try would not help.
    IN_TROUBLE = 4  # A run is, says `check`.


class ConfigError(ValueError):
    """A setting is wrong, and trying again will not help."""


class Failure(Exception):
    """The command cannot go on, though its settings may be right."""


class StateError(Failure):
    """The state directory cannot be used."""


class StateLocked(StateError):
    """Another tbwatch has it."""


class RemoteError(OSError):
    """A request to a bucket or a server failed. The message is whole, and holds no secret."""

    def __init__(self, message: str, cause: str = "", may_pass: bool = False, retry_after: float = 0) -> None:
        super().__init__(message)
        self.cause = cause  # The same for each request that fails in this way.
        self.may_pass = may_pass  # As throttling does, with nobody's help.
        self.retry_after = retry_after  # The seconds that the other side asked to be left alone.

    def with_remedy(self, remedy: str) -> "RemoteError":
        return RemoteError(f"{str(self).rstrip('.')}. {remedy}", self.cause, self.may_pass, self.retry_after)


class NewStore(RemoteError):
    """A sink's store is not the one that it opened."""


class StoreWentBack(NewStore):
    """It lacks writes that it had confirmed, as after a restore or a failover."""

    def __init__(self, writes: int) -> None:
        super().__init__(
            "it keeps losing writes that it has confirmed. Check that it is one database, and no replica"
        )
        self.writes = writes  # How many it has.


_FREE_SPACE = "Free some space on that disk."
_GRANT_ACCESS = "Give this user access, or run tbwatch as one who has it."
_REMEDIES: dict[object, str] = {
    errno.ENOSPC: _FREE_SPACE,
    errno.EDQUOT: "Free some space, or raise the quota.",
    errno.EFBIG: "Raise the limit on file size, or use a new file.",
    errno.EACCES: _GRANT_ACCESS,
    errno.EPERM: _GRANT_ACCESS,
    errno.EROFS: "Choose a path on a writable file system.",
    "SQLITE_FULL": _FREE_SPACE,
    "SQLITE_IOERR": "Check that the disk has free space and is healthy.",
    "SQLITE_READONLY": _GRANT_ACCESS,
    "SQLITE_CANTOPEN": "Check that this user may write to the file and its directory.",
    "SQLITE_BUSY": "End the other program's write transaction.",
}


def sqlite_code(error: sqlite3.Error) -> str:
    """The primary result code: SQLITE_IOERR for SQLITE_IOERR_WRITE."""
    return "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])


def explain(error: BaseException) -> str:
    """The cause as a sentence, and the remedy where one is known."""
    code: object = None
    if isinstance(error, OSError):
        cause, code = error.strerror or str(error) or type(error).__name__, error.errno
    elif isinstance(error, sqlite3.Error):
        cause, code = str(error), sqlite_code(error)
    elif isinstance(error, ConfigError | StateError):
        cause = str(error)
    else:
        cause = f"{type(error).__name__}: {error}"
    return f"{cause.rstrip('.')}. {_REMEDIES.get(code, '')}".rstrip()


def cannot_listen(address: object, error: Exception, remedy: str = "another --listen") -> ConfigError:
    if getattr(error, "errno", None) == errno.EADDRINUSE:
        return ConfigError(
            f"Cannot listen on {address}: the port is in use. Stop what uses it, or give {remedy}."
        )
    return ConfigError(f"Cannot listen on {address}: {explain(error)} Give {remedy}.")
