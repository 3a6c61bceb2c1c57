"""Where logs are kept: list, stat and read."""

import os
import re
from urllib.parse import unquote

from tbwatch.errors import ConfigError
from tbwatch.selection import Globs
from tbwatch.storage.local import LocalStorage
from tbwatch.storage.protocol import Storage
from tbwatch.text import absolute_path

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://(.*)", re.DOTALL)


def resolve(logdir: str) -> str:
    """The one spelling of a log directory: absolute, with no trailing slash."""
    if url := _URL.fullmatch(logdir):
        scheme, rest = url.groups()
        if scheme.lower() != "file":
            # The rest of the URL may hold a secret.
            raise ConfigError(
                f"Cannot read {scheme}:// URLs. Give a local directory, an event file or a file:// URL."
            )
        host, slash, path = rest.partition("/")
        if host not in ("", "localhost") or not slash:
            raise ConfigError("A file:// URL takes an absolute path and no host, as in file:///data/logs.")
        logdir = unquote(slash + path, errors="surrogateescape")
    if not logdir or "\0" in logdir:
        raise ConfigError(f"{logdir!r} is not a path. Give a log directory or an event file.")
    path = absolute_path(logdir)
    if os.path.isfile(path) and "tfevents" not in os.path.basename(path):
        remedy = f"Did you mean --config {logdir}?" if path.endswith(".toml") else "Give a log directory."
        raise ConfigError(f"{logdir} is not an event file: those have 'tfevents' in their names. {remedy}")
    return path


def open_storage(location: str, runs: Globs, follow_symlinks: bool) -> Storage:
    """The storage for a location that `resolve` gave."""
    return LocalStorage(location, runs, follow_symlinks)
