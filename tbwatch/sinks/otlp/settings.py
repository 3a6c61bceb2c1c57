"""OpenTelemetry's standard variables. One for metrics beats the general one, and an empty one is unset."""

import os
import ssl
from collections.abc import Callable
from typing import Any

from tbwatch.common.text import as_unicode
from tbwatch.config import values
from tbwatch.config.layers import parse
from tbwatch.errors import ConfigError, explain
from tbwatch.sinks.headers import headers, pairs, secrets_in
from tbwatch.sinks.web import Access, checked_url, trusting

_PREFIX = "OTEL_EXPORTER_OTLP_"
_DEFAULT_URL = "http://localhost:4318"
_ROUTE = "/v1/metrics"
_LONGEST_TIMEOUT = 86400.0


class ExporterSettings:
    def __init__(self, target: str) -> None:
        _setting("PROTOCOL", _protocol)
        self.url = _base_url(target) if target else _url_from_variables()
        self.timeout: float = _setting("TIMEOUT", _seconds) or 10.0
        self.is_gzipped = _setting("COMPRESSION", values.one_of("gzip", "none")) == "gzip"
        self.resource: dict[str, str] = {"service.name": "tbwatch"}
        self.resource |= _variable("OTEL_RESOURCE_ATTRIBUTES", lambda text: pairs(as_unicode(text))) or {}
        if service := _variable("OTEL_SERVICE_NAME", values.name):
            self.resource["service.name"] = service
        self._headers: dict[str, str] = _setting("HEADERS", headers) or {}
        self._ca_file: str | None = _setting("CERTIFICATE", values.path)
        self._certificate: str | None = _setting("CLIENT_CERTIFICATE", values.path)
        self._key: str | None = _setting("CLIENT_KEY", values.path)
        if self._key and not self._certificate:
            raise ConfigError(f"{_name('CLIENT_KEY')} has no certificate. Set {_name('CLIENT_CERTIFICATE')}.")

    def access(self) -> Access:
        """Reads the files anew, so a renewed certificate needs no restart."""
        tls = trusting(self._ca_file)
        if self._certificate:
            try:
                tls.load_cert_chain(
                    self._certificate, self._key, password=""
                )  # Else OpenSSL prompts for one.
            except OSError as error:
                is_unfit = isinstance(error, ssl.SSLError)
                cause = "they must be a matching pair in PEM, unencrypted." if is_unfit else explain(error)
                raise ConfigError(
                    f"Cannot use the client certificate {self._certificate} and its key: {cause} "
                    f"Check {_name('CLIENT_CERTIFICATE')} and {_name('CLIENT_KEY')}."
                ) from None
        return Access(
            tls=tls,
            headers=self._headers,
            secrets=secrets_in(self._headers),
            if_denied=f"{'Check' if self._headers else 'Set'} the credentials in {_name('HEADERS')}.",
            if_untrusted=f"For a private CA, set {_name('CERTIFICATE')}.",
        )


def _name(option: str) -> str:
    specific = f"{_PREFIX}METRICS_{option}"
    return specific if os.environ.get(specific, "").strip() else _PREFIX + option


def _setting(option: str, parser: Callable[[Any], object]) -> Any:
    return _variable(_name(option), parser)


def _variable(name: str, parser: Callable[[Any], object]) -> Any:
    given = os.environ.get(name, "").strip()
    return parse(parser, given, name) if given else None


def _url_from_variables() -> str:
    url: str | None = _variable(_PREFIX + "METRICS_ENDPOINT", _whole_url)
    return url or _variable(_PREFIX + "ENDPOINT", _base_url) or _DEFAULT_URL + _ROUTE


def _whole_url(given: str) -> str:
    url = checked_url(given, "otlp:http://127.0.0.1:4318", f"credentials go in {_PREFIX}HEADERS")
    return url + "/" if given.endswith("/") else url


def _base_url(given: str) -> str:
    return _whole_url(given).rstrip("/").removesuffix(_ROUTE) + _ROUTE


def _protocol(given: str) -> None:
    if given.lower() != "http/protobuf":
        raise ConfigError(
            f"tbwatch cannot send {given}. Set {_PREFIX}METRICS_PROTOCOL=http/protobuf, "
            "and name the receiver's HTTP port, which is usually 4318."
        )


def _seconds(milliseconds: str) -> float:
    if not (milliseconds.isascii() and milliseconds.isdigit()):
        raise ConfigError(f"{milliseconds!r} is not a number of milliseconds. Write it as in 10000.")
    return min(float(milliseconds) / 1000, _LONGEST_TIMEOUT) or _LONGEST_TIMEOUT  # 0 means no limit.
