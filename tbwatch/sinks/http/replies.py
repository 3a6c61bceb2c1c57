"""What a server's reply means. A 2xx is not enough: to take a login page for success would lose points."""

import email.utils
import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from tbwatch.errors import RemoteError

_LONGEST_PAUSE = 3600.0
_OUTSIZED_TAG = 1 << 16
_DENIAL = re.compile(
    r"unauthori[sz]ed|unauthenticated|forbidden|denied|(invalid|expired|missing)[ \w-]{0,20}(token|key)", re.I
)


class Reply(NamedTuple):
    status: int
    reason: str
    headers: Mapping[str, str]
    body: bytes
    was_redirected: bool = False

    def json(self) -> Any:
        try:
            return json.loads(self.body)
        except ValueError:
            raise wrong_reply("JSON") from None

    def tells_of_fault(self) -> bool:
        """Some gateways refuse with a 2xx status, and say so only in the body."""
        try:
            said = json.loads(self.body)
        except (ValueError, RecursionError):
            said = self.body.decode(errors="replace")
        fields = said if isinstance(said, dict) else {"message": said}
        return any(_is_fault(name.lower().replace("_", ""), value) for name, value in fields.items())

    def retry_after(self) -> float:
        """The header has seconds or a date. A date is read by the server's own clock."""

        def moment(header: str) -> float:
            return email.utils.parsedate_to_datetime(self.headers.get(header, "")).timestamp()

        seconds, now = 0.0, time.time()
        with suppress(ValueError, OverflowError):
            now = moment("Date")
        with suppress(ValueError, OverflowError):
            asked = self.headers.get("Retry-After", "").strip()
            seconds = float(asked) if asked[:1].isdigit() else moment("Retry-After") - now
        return min(max(seconds, 0.0), _LONGEST_PAUSE)


class Refused(RemoteError):
    """A reply that is not 2xx. The body is as it came, so it may hold secrets."""

    def __init__(self, message: str, reply: Reply) -> None:
        self.status, self.body = reply.status, reply.body
        may_pass = self.status in (408, 429) or (self.status >= 500 and self.status != 501)
        super().__init__(message, str(self.status), may_pass, reply.retry_after())

    def is_for_size_of(self, tag: str) -> bool:
        """A 413 for one ordinary point is a fault of the server, and the point waits for its repair."""
        return self.status == 413 and len(tag) > _OUTSIZED_TAG


def wrong_reply(expected: str, said: str = "", check: str = "the URL") -> RemoteError:
    what = f"{expected}: {said[:100].rstrip('.')}" if said else expected
    return RemoteError(f"the reply is not {what}. Check {check}, and any proxy in between", "reply")


def is_page(body: bytes) -> bool:
    return body.lstrip().startswith(b"<")


def detail(body: bytes) -> object:
    """The explanation in HTTP's problem details."""
    return json.loads(body)["detail"]


def _is_fault(name: str, value: object) -> bool:
    text = str(value).lower()
    if name in ("error", "errors", "err"):
        return bool(value)
    if name in ("success", "ok"):
        return value is False
    if name in ("code", "status", "statuscode", "errcode", "errorcode"):
        if re.fullmatch(r"-?\d+", text):
            return not re.fullmatch(r"0|2\d\d", text)  # Success for gRPC, and for HTTP.
        return text.startswith(("error", "fail")) or bool(_DENIAL.search(text))
    return name in ("message", "msg", "detail") and bool(_DENIAL.search(text))
