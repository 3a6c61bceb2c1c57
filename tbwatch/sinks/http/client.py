"""The one HTTP client of sinks and webhooks: the URL, proxies, redirects, and faults as sentences."""

import ipaddress
import ssl
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urljoin

import urllib3
from urllib3.exceptions import HTTPError, LocationParseError, NewConnectionError, ProtocolError
from urllib3.util import Url, parse_url

from tbwatch.common.pulse import still_working
from tbwatch.common.secrets import blanked
from tbwatch.errors import ConfigError, RemoteError
from tbwatch.sinks.http.login import Login
from tbwatch.sinks.http.replies import Refused, Reply
from tbwatch.version import __version__

_CONNECT_TIMEOUT = 10.0
_REDIRECTS = (301, 302, 307, 308)
_MOST_REDIRECTS = 5
_LONGEST_REPLY = 16 << 20
_PIECE = 64 << 10
_LONGEST_QUOTE = 500


class HttpClient:
    """One sink's server. A request gives a 2xx reply, or raises Refused or another RemoteError.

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

    def open(self, login: Login) -> None:
        self._login = login
        self._pool = _make_pool(parse_url(self.url), login.tls, self._timeout)
        pools = self._pool.pool_classes_by_scheme.items()
        self._pool.pool_classes_by_scheme = {scheme: _patient(pool, self._timeout) for scheme, pool in pools}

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
        return " ".join(blanked(said, self._login.secrets)[:_LONGEST_QUOTE].split())

    def said(self, reply: Reply) -> str:
        """The server's explanation, if it gave one."""
        with suppress(ValueError, LookupError, TypeError):
            return self.quote(str(self._own_words(reply.body)))
        return ""

    def _request(self, method: str, url: str, body: bytes | None, headers: Mapping[str, str]) -> Reply:
        """Redirects are followed on the same server only, so credentials stay there."""
        all_headers = urllib3.HTTPHeaderDict({"User-Agent": f"tbwatch/{__version__}"})
        all_headers.update({**self._login.headers, **headers})
        if body is not None:
            all_headers["Content-Length"] = str(len(body))
        for redirects in range(_MOST_REDIRECTS):
            reply = self._send(method, url, body, all_headers)._replace(was_redirected=redirects > 0)
            still_working()  # One write may take thousands of requests.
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
                method,
                url,
                body=body and _in_pieces(body),
                headers=headers,
                redirect=False,
                preload_content=False,
            )
            return Reply(reply.status, reply.reason or "", reply.headers, reply.read(_LONGEST_REPLY))

        try:
            with suppress(ProtocolError):  # The server may have closed an idle connection just now.
                return send()
            return send()
        except HTTPError as error:
            cause, remedy = self._cause_and_remedy(error)
            raise RemoteError(f"{self.quote(cause).rstrip('.')}. {remedy}", remedy, may_pass=True) from None

    def _cause_and_remedy(self, error: BaseException) -> tuple[str, str]:
        if isinstance(error, urllib3.exceptions.ProxyError):
            return "the proxy failed", "Check HTTP_PROXY, HTTPS_PROXY and NO_PROXY."
        root = next((each for each in (*error.args, error.__cause__) if isinstance(each, Exception)), error)
        if isinstance(root, ssl.SSLCertVerificationError):
            remedy = f"Check the host name. For a private CA, set {self._login.ca_goes_in}."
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
        said = self.said(reply)
        if reply.status == 401 or (reply.status == 403 and not said):
            remedy = self._login.if_denied
        elif reply.status in (404, 405, 501, *_REDIRECTS):
            remedy = f"Check the URL and its port. {self._url_hint}"
        elif pause := reply.retry_after():
            remedy = f"It asks for a pause of {pause:.0f}s."
        else:
            remedy = "" if said and reply.status < 500 else "See the server's log."
        message = f"it answered {reply.status} {self.quote(reply.reason)}{said and ': '}{said}"
        return Refused(f"{message.rstrip('. ')}. {remedy}".rstrip(), reply)


def checked_url(target: str, example: str, secrets_go: str) -> str:
    """Without a trailing slash. `secrets_go` is a clause, as in "a token goes in X"."""
    url = _parsed(target.strip())
    if url.scheme not in ("http", "https") or not url.host:
        raise ConfigError(f"the target must be an http:// or https:// URL. Write it as in {example}.")
    if "@" in target or url.query is not None:
        raise ConfigError(f"the URL has a login or a query. Leave that out; {secrets_go}.")
    return url._replace(fragment=None).url.rstrip("/")


def _in_pieces(body: bytes) -> Iterator[bytes]:
    """A time-out covers one send, so over a slow link a whole body might never get through."""
    for start in range(0, len(body), _PIECE):
        yield body[start : start + _PIECE]
        still_working()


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
        raise RemoteError(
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
    # It encodes as Latin-1, so each byte goes as it was given.
    login = urllib3.make_headers(proxy_basic_auth=via.auth and unquote(via.auth, "latin-1"))
    return urllib3.ProxyManager(via.url, proxy_headers=login, ssl_context=tls, timeout=timeout, retries=False)


def _patient(pool: Any, timeout: urllib3.Timeout) -> Any:
    """urllib3 sends under the time-out for connecting, but a busy server may let an upload wait its turn."""

    class Connection(pool.ConnectionCls):  # type: ignore[misc]
        def endheaders(self, *arguments: Any, **keywords: Any) -> None:
            super().endheaders(*arguments, **keywords)
            self.sock.settimeout(timeout.read_timeout)

    return type(pool.__name__, (pool,), {"ConnectionCls": Connection})


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"
