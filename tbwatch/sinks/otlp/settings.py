"""OpenTelemetry's standard variables. One for metrics beats the general one, and an empty one is unset."""

from collections.abc import Callable
from typing import Any

from tbwatch.common.text import as_unicode
from tbwatch.config import values
from tbwatch.errors import ConfigError
from tbwatch.sinks.http.client import checked_url
from tbwatch.sinks.http.login import Login, add_certificate, header_table, pairs, trusting
from tbwatch.sinks.options import variable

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
        self.resource |= variable("OTEL_RESOURCE_ATTRIBUTES", _attributes) or {}
        if service := variable("OTEL_SERVICE_NAME", values.name):
            self.resource["service.name"] = service
        self._headers: dict[str, str] = _setting("HEADERS", header_table) or {}
        self._ca_file: str | None = _setting("CERTIFICATE", values.path)
        self._certificate: str | None = _setting("CLIENT_CERTIFICATE", values.path)
        self._key: str | None = _setting("CLIENT_KEY", values.path)
        if self._key and not self._certificate:
            raise ConfigError(f"{_name('CLIENT_KEY')} has no certificate. Set {_name('CLIENT_CERTIFICATE')}.")

    def login(self) -> Login:
        tls = trusting(self._ca_file)
        if self._certificate:
            remedy = f"Check {_name('CLIENT_CERTIFICATE')} and {_name('CLIENT_KEY')}."
            add_certificate(tls, self._certificate, self._key, remedy)
        if_denied = f"{'Check' if self._headers else 'Set'} the credentials in {_name('HEADERS')}."
        return Login(tls, ca_goes_in=_name("CERTIFICATE"), if_denied=if_denied, headers=self._headers)


def _name(option: str) -> str:
    specific = f"{_PREFIX}METRICS_{option}"
    return specific if variable(specific) else _PREFIX + option


def _setting(option: str, parser: Callable[[Any], object]) -> Any:
    return variable(_name(option), parser)


def _url_from_variables() -> str:
    url: str | None = variable(_PREFIX + "METRICS_ENDPOINT", _whole_url)
    return url or variable(_PREFIX + "ENDPOINT", _base_url) or _DEFAULT_URL + _ROUTE


def _whole_url(given: str) -> str:
    url = checked_url(given, "otlp:http://127.0.0.1:4318", f"credentials go in {_PREFIX}HEADERS")
    return url + "/" if given.endswith("/") else url


def _base_url(given: str) -> str:
    return _whole_url(given).rstrip("/").removesuffix(_ROUTE) + _ROUTE


def _attributes(given: str) -> dict[str, str]:
    return {as_unicode(key): as_unicode(text) for key, text in pairs(given).items()}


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
