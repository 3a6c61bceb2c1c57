"""What the sinks over HTTP share: the URL, the token, TLS, proxies, redirects, and faults as sentences."""

import email.utils
import ipaddress
import json
import os
import ssl
import time
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import unquote, urljoin

import urllib3
from urllib3.exceptions import HTTPError, LocationParseError, NewConnectionError, ProtocolError
from urllib3.util import Url, parse_url

import tbwatch
from tbwatch.config import values
from tbwatch.config.layers import parse
from tbwatch.errors import ConfigError, StoreError, explain
from tbwatch.sinks.checks import refuse_unknown_options
from tbwatch.sinks.protocol import SinkContext
from tbwatch.stats.tokens import read_token

_TIMEOUT = urllib3.Timeout(connect=10, read=120)
_REDIRECTS = (301, 302, 307, 308)
_MOST_REDIRECTS = 5
_LONGEST_REPLY = 1 << 20
_LONGEST_PAUSE = 3600.0
_OUTSIZED_TAG = 1 << 16


class Refused(StoreError):
    def __init__(self, message: str, status: int, retry_after: float) -> None:
        super().__init__(message, cause=str(status), retry_after=retry_after)
        self.status = status

    def is_for_size_of(self, tag: str) -> bool:
        """A 413 for one ordinary point is a fault of the server, and the point waits for its repair."""
        return self.status == 413 and len(tag) > _OUTSIZED_TAG


class Endpoint:
    """One sink's server. Its variables start with `TBWATCH_` and its kind."""

    def __init__(self, context: SinkContext, kind: str, example: str) -> None:
        refuse_unknown_options(context, ("token_file", "ca_file"))
        self._prefix = f"TBWATCH_{kind.upper()}_"
        self.url = self._checked_url(context.target, example)
        self.token: str | None = None
        self._token_file = self._path(context, "token_file")
        self._ca_file = self._path(context, "ca_file")
        self._pool: urllib3.PoolManager | None = None

    def open(self) -> None:
        """Reads the files anew, so a corrected token needs no restart."""
        self.token = read_token(self._token_file, self._prefix + "TOKEN")
        try:
            tls = ssl.create_default_context(cafile=self._ca_file)
        except OSError as error:
            cause = "it holds no PEM certificate." if isinstance(error, ssl.SSLError) else explain(error)
            raise ConfigError(f"Cannot use the CA file {self._ca_file}: {cause} Check the path.") from None
        self._pool = _make_pool(parse_url(self.url), tls)

    def close(self) -> None:
        if self._pool:
            self._pool.clear()
            self._pool = None

    def post(self, suffix: str, body: bytes, headers: Mapping[str, str]) -> object:
        """The JSON of a 2xx reply. Redirects are followed on the same server only, so the token stays."""
        url = self.url + suffix
        for _ in range(_MOST_REDIRECTS):
            reply, content = self._send(
                url, body, {**headers, "User-Agent": f"tbwatch/{tbwatch.__version__}"}
            )
            if reply.status not in _REDIRECTS:
                break
            url = _redirected(url, reply.headers.get("Location", ""))
        if not 200 <= reply.status < 300:
            raise self._refusal(reply, content)
        try:
            return json.loads(content)
        except ValueError:  # A login page, say. Taking it for success would lose the points.
            raise StoreError(
                "the reply is not JSON. Check the URL, and any proxy in between", "reply"
            ) from None

    def _send(
        self, url: str, body: bytes, headers: Mapping[str, str]
    ) -> tuple[urllib3.BaseHTTPResponse, bytes]:
        def send() -> tuple[urllib3.BaseHTTPResponse, bytes]:
            assert self._pool
            reply = self._pool.urlopen(
                "POST", url, body=body, headers=headers, redirect=False, preload_content=False
            )
            return reply, reply.read(_LONGEST_REPLY)

        try:
            with suppress(ProtocolError):  # The server may have closed an idle connection just now.
                return send()
            return send()
        except HTTPError as error:
            cause, remedy = self._cause_and_remedy(error)
            raise StoreError(f"{self._without_token(cause).rstrip('.')}. {remedy}", remedy) from None

    def _cause_and_remedy(self, error: BaseException) -> tuple[str, str]:
        if isinstance(error, urllib3.exceptions.ProxyError):
            return "the proxy failed", "Check HTTP_PROXY, HTTPS_PROXY and NO_PROXY."
        root = next((each for each in (*error.args, error.__cause__) if isinstance(each, Exception)), error)
        if isinstance(root, ssl.SSLCertVerificationError):
            remedy = f"Check the host name. For a private CA, set {self._prefix}CA_FILE or ca_file."
            return f"its certificate is not trusted: {root.verify_message}", remedy
        if isinstance(root, ssl.SSLError):
            return f"TLS failed ({root.reason})", "Check whether the URL should start with http://."
        if isinstance(error, urllib3.exceptions.TimeoutError) and not isinstance(error, NewConnectionError):
            return "it did not answer in time", "Check the server and the network."
        if isinstance(error, NewConnectionError):
            return getattr(root, "strerror", None) or str(
                root
            ), "Check the URL, and that the server is running."
        return "it hung up without a reply", "Check the server's log. If it serves TLS, write https://."

    def _refusal(self, reply: urllib3.BaseHTTPResponse, content: bytes) -> Refused:
        said = ""
        with suppress(ValueError, LookupError, TypeError):
            said = ": " + self._without_token(str(json.loads(content)["detail"]))[:500]
        pause = _pause(reply.headers)
        if reply.status == 401 or (reply.status == 403 and not said):
            where = self._token_file or self._prefix + "TOKEN"
            remedy = f"Check the token in {where}." if self.token else f"Set {where}."
        elif reply.status in (404, 405, 501, *_REDIRECTS):
            remedy = "Check the URL and its port."
        else:
            remedy = (
                f"It asks for a pause of {pause:.0f}s." if pause else "" if said else "See the server's log."
            )
        message = f"it answered {reply.status} {self._without_token(reply.reason or '')}{said}"
        return Refused(f"{message.rstrip('. ')}. {remedy}".rstrip(), reply.status, pause)

    def _without_token(self, text: str) -> str:
        return text.replace(self.token, "...") if self.token else text

    def _path(self, context: SinkContext, key: str) -> str | None:
        given = context.options.get(key, os.environ.get(self._prefix + key.upper(), "").strip() or None)
        return None if given is None else str(parse(values.path, given, key))

    def _checked_url(self, target: str, example: str) -> str:
        url = _parsed(target.strip())
        if url.scheme not in ("http", "https") or not url.host:
            raise ConfigError(f"the target must be an http:// or https:// URL. Write it as in {example}.")
        if "@" in target or url.query is not None:
            raise ConfigError(
                f"the URL has a login or a query. Leave that out; a token goes in {self._prefix}TOKEN."
            )
        return url._replace(fragment=None).url.rstrip("/")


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
            f"it redirects to another server, {new.scheme}://{new.netloc}, and the token must not follow. "
            "If that server is the right one, name it in the sink",
            "redirect",
        )
    return new.url


def _make_pool(url: Url, tls: ssl.SSLContext) -> urllib3.PoolManager:
    proxy = urllib.request.getproxies().get(url.scheme or "")
    if not proxy or _is_loopback(url.host or "") or urllib.request.proxy_bypass(url.netloc or ""):
        return urllib3.PoolManager(ssl_context=tls, timeout=_TIMEOUT, retries=False)
    via = _parsed(proxy if "://" in proxy else f"http://{proxy}")
    if via.scheme not in ("http", "https"):
        raise ConfigError(
            f"{url.scheme}_proxy is not an http:// or https:// URL. Correct it, or set NO_PROXY."
        )
    login = urllib3.make_headers(proxy_basic_auth=via.auth and unquote(via.auth))
    return urllib3.ProxyManager(
        via.url, proxy_headers=login, ssl_context=tls, timeout=_TIMEOUT, retries=False
    )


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
