"""The transport of the sinks over HTTP: the URL, TLS, proxies, redirects, and faults as sentences."""

import email.utils
import ipaddress
import json
import ssl
import time
import urllib.request
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin

import urllib3
from urllib3.exceptions import HTTPError, LocationParseError, NewConnectionError, ProtocolError
from urllib3.util import Url, parse_url

from tbwatch.errors import ConfigError, StoreError, explain
from tbwatch.version import __version__

_CONNECT_TIMEOUT = 10.0
_REDIRECTS = (301, 302, 307, 308)
_MOST_REDIRECTS = 5
_LONGEST_REPLY = 16 << 20
_LONGEST_QUOTE = 500
_LONGEST_PAUSE = 3600.0
_OUTSIZED_TAG = 1 << 16


@dataclass(frozen=True, kw_only=True, repr=False)
class Access:
    """How to get in, and what to tell the user when that fails."""

    tls: ssl.SSLContext
    headers: Mapping[str, str]  # Sent with every request.
    secrets: Collection[str]  # Taken out of every message, since servers quote what they were sent.
    if_denied: str  # The remedies, as sentences.
    if_untrusted: str


class Reply(NamedTuple):
    status: int
    reason: str
    headers: Mapping[str, str]
    body: bytes

    def json(self) -> Any:
        try:
            return json.loads(self.body)
        except ValueError:  # A login page, say. Taking it for success would lose the points.
            raise StoreError(
                "the reply is not JSON. Check the URL, and any proxy in between", "reply"
            ) from None


class Refused(StoreError):
    """A reply that is not 2xx. The body is as it came, so it may hold secrets."""

    def __init__(self, message: str, status: int, body: bytes, retry_after: float) -> None:
        super().__init__(message, cause=str(status), retry_after=retry_after)
        self.status = status
        self.body = body

    def is_for_size_of(self, tag: str) -> bool:
        """A 413 for one ordinary point is a fault of the server, and the point waits for its repair."""
        return self.status == 413 and len(tag) > _OUTSIZED_TAG


class Endpoint:
    """One sink's server. A request gives a 2xx reply, or raises Refused or another StoreError.

    `own_words` finds the server's explanation in an error's body. Where there is none, it may return ""
    or raise ValueError, LookupError or TypeError. A request that meets a hang-up is sent once more.
    `url_hint` is added where a fault suggests a wrong route or port.
    """

    def __init__(
        self, url: str, own_words: Callable[[bytes], object], timeout: float = 120.0, url_hint: str = ""
    ) -> None:
        self.url = url
        self._url_hint = url_hint
        self._own_words = own_words
        self._timeout = urllib3.Timeout(connect=min(timeout, _CONNECT_TIMEOUT), read=timeout)
        self._pool: urllib3.PoolManager | None = None

    def open(self, access: Access) -> None:
        self._access = access
        self._pool = _make_pool(parse_url(self.url), access.tls, self._timeout)

    def close(self) -> None:
        if self._pool:
            self._pool.clear()
            self._pool = None

    def get(self, suffix: str) -> Reply:
        return self._request("GET", self.url + suffix, None, {})

    def post(self, suffix: str, body: bytes, headers: Mapping[str, str]) -> Reply:
        return self._request("POST", self.url + suffix, body, headers)

    def quote(self, said: str) -> str:
        """A server's words, fit for a message."""
        for secret in sorted(filter(None, self._access.secrets), key=len, reverse=True):
            said = said.replace(secret, "...")
        return " ".join(said[:_LONGEST_QUOTE].split())

    def _request(self, method: str, url: str, body: bytes | None, headers: Mapping[str, str]) -> Reply:
        """Redirects are followed on the same server only, so credentials stay there."""
        all_headers = urllib3.HTTPHeaderDict({"User-Agent": f"tbwatch/{__version__}"})
        all_headers.update({**self._access.headers, **headers})
        for _ in range(_MOST_REDIRECTS):
            reply = self._send(method, url, body, all_headers)
            if reply.status not in _REDIRECTS:
                break
            url = _redirected(url, reply.headers.get("Location", ""))
        if not 200 <= reply.status < 300:
            raise self._refusal(reply)
        return reply

    def _send(self, method: str, url: str, body: bytes | None, headers: Mapping[str, str]) -> Reply:
        def send() -> Reply:
            assert self._pool
            reply = self._pool.urlopen(
                method, url, body=body, headers=headers, redirect=False, preload_content=False
            )
            return Reply(reply.status, reply.reason or "", reply.headers, reply.read(_LONGEST_REPLY))

        try:
            with suppress(ProtocolError):  # The server may have closed an idle connection just now.
                return send()
            return send()
        except HTTPError as error:
            cause, remedy = self._cause_and_remedy(error)
            raise StoreError(f"{self.quote(cause).rstrip('.')}. {remedy}", remedy) from None

    def _cause_and_remedy(self, error: BaseException) -> tuple[str, str]:
        if isinstance(error, urllib3.exceptions.ProxyError):
            return "the proxy failed", "Check HTTP_PROXY, HTTPS_PROXY and NO_PROXY."
        root = next((each for each in (*error.args, error.__cause__) if isinstance(each, Exception)), error)
        if isinstance(root, ssl.SSLCertVerificationError):
            remedy = f"Check the host name. {self._access.if_untrusted}"
            return f"its certificate is not trusted: {root.verify_message}", remedy
        if isinstance(root, ssl.SSLError):
            return f"TLS failed ({root.reason})", "Check whether the URL should start with http://."
        if isinstance(error, urllib3.exceptions.TimeoutError) and not isinstance(error, NewConnectionError):
            return "it did not answer in time", "Check the server and the network."
        if isinstance(error, NewConnectionError):
            cause = getattr(root, "strerror", None) or str(root)
            return cause, "Check the URL, and that the server is running."
        return (
            "it hung up without a reply",
            f"Check the server's log. If it serves TLS, write https://. {self._url_hint}".rstrip(),
        )

    def _refusal(self, reply: Reply) -> Refused:
        said = ""
        with suppress(ValueError, LookupError, TypeError):
            said = self.quote(str(self._own_words(reply.body)))
        pause = _pause(reply.headers)
        if reply.status == 401 or (reply.status == 403 and not said):
            remedy = self._access.if_denied
        elif reply.status in (404, 405, 501, *_REDIRECTS):
            remedy = f"Check the URL and its port. {self._url_hint}"
        else:
            remedy = (
                f"It asks for a pause of {pause:.0f}s." if pause else "" if said else "See the server's log."
            )
        message = f"it answered {reply.status} {self.quote(reply.reason)}{said and ': '}{said}"
        return Refused(f"{message.rstrip('. ')}. {remedy}".rstrip(), reply.status, reply.body, pause)


def checked_url(target: str, example: str, secrets_go: str) -> str:
    """Without a trailing slash. `secrets_go` is a clause, as in "a token goes in X"."""
    url = _parsed(target.strip())
    if url.scheme not in ("http", "https") or not url.host:
        raise ConfigError(f"the target must be an http:// or https:// URL. Write it as in {example}.")
    if "@" in target or url.query is not None:
        raise ConfigError(f"the URL has a login or a query. Leave that out; {secrets_go}.")
    return url._replace(fragment=None).url.rstrip("/")


def trusting(ca_file: str | None) -> ssl.SSLContext:
    """The certificates in that file, else the system's."""
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        cause = "it holds no PEM certificate." if isinstance(error, ssl.SSLError) else explain(error)
        raise ConfigError(f"Cannot use the CA file {ca_file}: {cause} Check the path.") from None


def _parsed(url: str) -> Url:
    try:
        return parse_url(url)
    except LocationParseError:
        return Url()


def _origin(url: Url) -> tuple[str | None, str | None, int]:
    return url.scheme, url.host, url.port or (443 if url.scheme == "https" else 80)


def _redirected(url: str, location: str) -> str:
    old, new = parse_url(url), Url()
    with suppress(ValueError):
        new = _parsed(urljoin(url, location))
    is_upgrade = _origin(old) == ("http", old.host, 80) and _origin(new) == ("https", old.host, 443)
    if _origin(new) != _origin(old) and not is_upgrade:
        raise StoreError(
            f"it redirects to another server, {new.scheme}://{new.netloc}, and credentials must not follow. "
            "If that server is the right one, name it in the sink",
            "redirect",
        )
    return new.url


def _make_pool(url: Url, tls: ssl.SSLContext, timeout: urllib3.Timeout) -> urllib3.PoolManager:
    proxy = urllib.request.getproxies().get(url.scheme or "")
    if not proxy or _is_loopback(url.host or "") or urllib.request.proxy_bypass(url.netloc or ""):
        return urllib3.PoolManager(ssl_context=tls, timeout=timeout, retries=False)
    via = _parsed(proxy if "://" in proxy else f"http://{proxy}")
    if via.scheme not in ("http", "https"):
        raise ConfigError(
            f"{url.scheme}_proxy is not an http:// or https:// URL. Correct it, or set NO_PROXY."
        )
    login = urllib3.make_headers(proxy_basic_auth=via.auth and unquote(via.auth))
    return urllib3.ProxyManager(via.url, proxy_headers=login, ssl_context=tls, timeout=timeout, retries=False)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def _pause(headers: Mapping[str, str]) -> float:
    """`Retry-After` is seconds or a date. A date is read by the server's own clock."""

    def moment(header: str) -> float:
        return email.utils.parsedate_to_datetime(headers.get(header, "")).timestamp()

    seconds, now = 0.0, time.time()
    with suppress(ValueError, OverflowError):
        now = moment("Date")
    with suppress(ValueError, OverflowError):
        asked = headers.get("Retry-After", "").strip()
        seconds = float(asked) if asked[:1].isdigit() else moment("Retry-After") - now
    return min(max(seconds, 0.0), _LONGEST_PAUSE)
