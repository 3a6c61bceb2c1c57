"""What a bucket's HTTP replies mean."""

import errno
import re
from collections.abc import Mapping

from tbwatch.errors import RemoteError

_THROTTLED = ("SlowDown", "Throttling", "RequestLimitExceeded", "TooManyRequests", "ServerBusy")
_ARCHIVED = ("InvalidObjectState", "BlobArchived", "BlobBeingRehydrated")
_HIDDEN = ("ResourceNotFound", "PublicAccessNotPermitted")  # Azure's answers to a stranger.
_REMEDIES = {
    "RequestTimeTooSkewed": "Set this machine's clock.",
    **dict.fromkeys(
        ("ExpiredToken", "InvalidToken", "SecurityTokenExpired", "TokenRefreshRequired"),
        "Renew the session token.",
    ),
}
_OF_OBJECTS = ("etag", "x-goog-generation", "x-goog-hash")
_COMPRESSED = ("gzip", "deflate", "br", "zstd")


class Span:
    """Collects a range of an object from a reply, which may hold more than was asked for."""

    def __init__(self, start: int, end: int) -> None:
        self.range = f"bytes={start}-{end - 1}"
        self.range_was_ignored = False
        self._start, self._end = start, end
        self._position = self._promised_end = 0
        self._chunks: list[bytes] = []

    def result(self) -> bytes:
        if self._position < min(self._promised_end, self._end):
            raise garbled("fewer bytes than its header says")
        return b"".join(self._chunks)

    def begin(self, headers: Mapping[str, str]) -> None:
        # The listed size is that of the compressed bytes, so reading up to it would lose the rest.
        encodings = (headers.get("content-encoding"), headers.get("x-goog-stored-content-encoding"))
        if any(encoding in _COMPRESSED for encoding in encodings):
            message = "It is stored with a Content-Encoding, as by `gsutil cp -Z`. Upload it uncompressed."
            raise RemoteError(message, "compressed", may_pass=False)
        sent = re.match(r"bytes (\d+)-(\d+)", headers.get("content-range", ""))
        if not sent and not self._is_whole_object(headers):
            raise garbled("something other than the object, such as a login page")
        self._position, self._promised_end = (int(sent[1]), int(sent[2]) + 1) if sent else (0, 0)
        if self._position > self._start:
            raise garbled("another range than was asked for")
        self.range_was_ignored = self._position < self._start

    def _is_whole_object(self, headers: Mapping[str, str]) -> bool:
        if headers.get("content-type", "").startswith("text/html"):
            return False
        return headers.get("content-length") == str(self._end) or any(name in headers for name in _OF_OBJECTS)

    def add(self, chunk: bytes) -> bool:
        """Whether to read on. A reply that is read to its end leaves the connection open for the next."""
        self._chunks += filter(
            None, [chunk[max(0, self._start - self._position) : self._end - self._position]]
        )
        self._position += len(chunk)
        return self._position <= self._end


def garbled(what: str) -> RemoteError:
    message = f"The reply holds {what}. Check the endpoint, and any proxy on the way."
    return RemoteError(message, "garbled", may_pass=True)


def refusal(status: int, code: str, message: str, *, is_listing: bool, advice: str) -> OSError:
    """The error for a status that is no success. `advice` is what to do about denied access."""
    may_pass = False
    if code in _HIDDEN:
        what, remedy = "The account or the container is missing or private", advice
    elif code in ("ContainerNotFound", "InvalidResourceName"):
        what, remedy = "The container does not exist", "Check its name, and the account."
    elif code in ("NoSuchBucket", "InvalidBucketName") or (status == 404 and is_listing):
        what, remedy = "The bucket does not exist", "Check its name, and the endpoint."
    elif status == 404:
        return FileNotFoundError(errno.ENOENT, "No such object")
    elif status == 429 or code in _THROTTLED:
        what, remedy, may_pass = (
            "The storage is throttling requests",
            "tbwatch slows down and tries again.",
            True,
        )
    elif status >= 500 or status == 408:
        what, remedy, may_pass = "The storage has a fault", "tbwatch tries again.", True
    elif code in _ARCHIVED:
        what, remedy = "The object is archived", "Restore it, or leave its run out with --exclude-run."
    elif status in (401, 403) or code in _REMEDIES:
        what, remedy = "Access was denied", _REMEDIES.get(code, advice)
    else:
        what, remedy = (
            "The storage refused the request",
            "Check the endpoint, the region and storage_options.",
        )
    cause = f"{status} {code if code != str(status) else ''}".strip()
    said = ": ".join(filter(None, (cause, " ".join(message.split())[:400].rstrip("."))))
    return RemoteError(f"{what} ({said}). {remedy}", cause, may_pass=may_pass)
