"""The settings of `tbwatch serve`. In the config file they stand in the table [serve]."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from tbwatch.config import values
from tbwatch.config.layers import from_file, from_flags, from_table, from_variables
from tbwatch.config.options import OPTIONS, Option
from tbwatch.config.settings import Address
from tbwatch.errors import ConfigError
from tbwatch.verdict import TOLD_BY_DEFAULT


@dataclass(frozen=True)
class ServeSettings:
    db: str = "tbwatch.db"
    listen: Address = Address("127.0.0.1", 9607)  # noqa: RUF009
    auth: bool = True
    tokens: str | None = None
    read_token_file: str | None = None
    write_token_file: str | None = None
    allow_host: tuple[str, ...] = ()
    tls_cert: str | None = None
    tls_key: str | None = None
    notify: tuple[str, ...] = field(default=(), repr=False)  # Secrets.
    notify_on: frozenset[str] = TOLD_BY_DEFAULT
    log_format: str | None = None
    log_level: str = "info"


def _address(value: object) -> Address:
    try:
        address = values.address(value)
    except ConfigError:
        address = None
    if address is None:
        raise ConfigError(
            f"{value!r} is not HOST:PORT. Write 127.0.0.1:9607, or 0.0.0.0:9607 for every interface."
        )
    return address


def _hosts(value: object) -> tuple[str, ...]:
    names = tuple(name.strip().lower().removesuffix(".") for name in values.texts(value))
    for name in names:
        if not re.fullmatch(r"[a-z0-9_.*-]+", name):
            raise ConfigError(
                f"{name!r} is not a host name. Leave out scheme and port, as in stats.example.com."
            )
    return names


# fmt: off
SERVE_GROUPS = {
    "serving": [
        Option("db", values.text, "DB", "a SQLite file or a postgresql:// URL (tbwatch.db)"),
        Option("listen", _address, "HOST:PORT", "where to serve (127.0.0.1:9607)"),
        OPTIONS["config"]._replace(help="a TOML file with these options in its table [serve]"),
        OPTIONS["log_format"],
        OPTIONS["log_level"],
    ],
    "telling of runs": [OPTIONS["notify"], OPTIONS["notify_on"]],
    "guards": [
        Option("tokens", values.path, "FILE", "each team's tokens, in TOML; read again when it changes"),
        Option("read_token_file", values.path, "FILE", "the token for queries ($TBWATCH_READ_TOKEN)"),
        Option("write_token_file", values.path, "FILE", "the token for ingest ($TBWATCH_WRITE_TOKEN)"),
        Option("auth", values.boolean, None, "--no-auth opens to anyone each side that has no token"),
        Option("allow_host", _hosts, "NAME", "a name that clients reach the server by; may hold *", True),
        Option("tls_cert", values.path, "FILE", "serve HTTPS with this PEM certificate chain"),
        Option("tls_key", values.path, "FILE", "its private key, unless that is in the same file"),
    ],
}
# fmt: on
SERVE_OPTIONS = {option.key: option for group in SERVE_GROUPS.values() for option in group}


def load_serve_settings(flags: Mapping[str, object], environ: Mapping[str, str]) -> ServeSettings:
    merged = from_variables(environ, SERVE_OPTIONS) | from_flags(flags, SERVE_OPTIONS)
    if path := merged.pop("config", None):
        table = from_file(path).get("serve")
        if not isinstance(table, dict):
            raise ConfigError(f'{path} has no table [serve]. Add one, with keys such as db = "tbwatch.db".')
        merged = (
            from_table(table, SERVE_OPTIONS.keys() - {"config"}, f"{path}: serve", SERVE_OPTIONS) | merged
        )
    if "tls_key" in merged and "tls_cert" not in merged:
        raise ConfigError("--tls-key needs --tls-cert. Give both.")
    if "tokens" in merged and merged.get("auth") is False:
        raise ConfigError("--no-auth would let anyone past --tokens. Give only one of them.")
    return ServeSettings(**merged)
