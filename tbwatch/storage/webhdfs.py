"""Reads over WebHDFS, on fsspec's session.

Not through its `cat_file`, which stops at the listed size, and takes a data node's error for data.
"""

import errno
import re
from typing import Any
from urllib.parse import quote

from tbwatch.errors import RemoteError

_PAST_LISTED_SIZE = "out of the range"
_HIDDEN_OFFSET = (
    "The file is still open, and the gateway lets nobody read past its listed size. "
    "Use hdfs://, or the name node's own address."
)


def read_range(fs: Any, full: str, start: int, end: int) -> bytes:
    def ask_name_node(offset: int) -> Any:
        parameters = {**fs.pars, "op": "OPEN", "offset": offset, "length": end - start}
        return fs.session.get(_proxied(fs, fs.url + quote(full)), params=parameters, allow_redirects=False)

    reply = ask_name_node(start)
    location = reply.headers.get("Location")
    if not reply.ok and _PAST_LISTED_SIZE in reply.text:
        # The name node goes by the listed size. Any data node serves all that has been flushed.
        reply = _checked(ask_name_node(0))
        location, found = re.subn(r"(?<=[?&]offset=)0\b", str(start), reply.headers.get("Location", ""))
        if not found:
            raise RemoteError(_HIDDEN_OFFSET, "open file", may_pass=False)
    data: bytes = _checked(fs.session.get(_proxied(fs, location)) if location else reply).content
    return data


def _proxied(fs: Any, url: str) -> str:
    """As fsspec's option `data_proxy` says."""
    if callable(fs.proxy):
        return str(fs.proxy(url))
    for host, proxy in fs.proxy.items():
        url = url.replace(host, proxy, 1)
    return url


def _checked(reply: Any) -> Any:
    if reply.ok:
        return reply
    said = f"{reply.status_code} {reply.text}"
    if "FileNotFoundException" in said:
        raise FileNotFoundError(errno.ENOENT, "No such file")
    # HDFS answers 403 for any failure to read.
    is_denied = reply.status_code == 401 or re.search("(AccessControl|Security)Exception", said)
    raise PermissionError(said) if is_denied else OSError(said)
