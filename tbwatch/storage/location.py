"""A log directory as the user wrote it, parted into its name and its secrets.

No message here repeats a URL, since one that is malformed may hold a secret anywhere.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from tbwatch.common.mounts import is_on_this_machine
from tbwatch.common.text import absolute_path
from tbwatch.errors import ConfigError

_URL = re.compile(r"\s*((?:\w+::)*)([A-Za-z][A-Za-z0-9+._-]+)://(.*)", re.DOTALL)
_BUCKET_SCHEMES = {"gs": "gs", "gcs": "gs", "s3": "s3", "s3a": "s3", "oss": "oss"}
_AZURE_SCHEMES = ("az", "abfs", "abfss", "wasb", "wasbs")
_MISTYPED_URL = re.compile(rf"\s*({'|'.join([*_BUCKET_SCHEMES, *_AZURE_SCHEMES])})(:|//)", re.IGNORECASE)
_AZURE_HOST = r"[\w-]+\.(?:dfs|blob)\.[\w.-]+"
_CONTAINER = r"(?P<container>\$?[A-Za-z0-9][\w.-]*)"
_AZURE_PLACES = (rf"(?P<account>{_AZURE_HOST})/{_CONTAINER}", rf"{_CONTAINER}(@(?P<account>\w[\w.-]*))?")
_SAS = re.compile(r"\?(?=[^?]*\bsig=|s[eiprstv]=[^/?]*$)")  # Also one that a shell has cut at its first &.
_SECRET_QUERY = re.compile(r"[?&\x01\x02][\w-]*(key|secret|token|signature|credential|password)=", re.I)
# tensorflow-io's separators; as text too, since a shell leaves '\x01' as it is.
_OSS_FIELD = re.compile(r"(?:[?&\x01\x02]|\\x0[12])(id|key|host)=")
_OSS_OPTIONS = {"id": "key", "key": "secret", "host": "endpoint"}
_HOST_AND_PORT = r"(\[[^@]*\]|[^:@]*)(:\d+)?"
_AT_NAMES_A_PLACE = (*_AZURE_SCHEMES, "adl", "github")  # As in container@account.


@dataclass(frozen=True)
class Location:
    name: str  # An absolute path or a URL, with no trailing slash and no secret.
    scheme: str = ""
    url: str = field(default="", repr=False)  # As it was given.
    options: Mapping[str, Any] = field(default_factory=dict, repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)  # Those in the URL.
    bucket: str = ""
    prefix: str = ""  # In the bucket. The name ends with it.
    account: str = ""  # The Azure account's name or host, if the URL has it.

    @property
    def is_remote(self) -> bool:
        return bool(self.scheme)

    @property
    def is_shared(self) -> bool:
        """Whether other machines may reach it."""
        return self.is_remote or not is_on_this_machine(self.name)

    @property
    def is_bucket(self) -> bool:
        return bool(self.bucket)

    @property
    def real_path(self) -> str | None:
        """Where it is on this machine, with links resolved. A URL has none."""
        return None if self.is_remote else os.path.realpath(self.name)

    @property
    def defaults(self) -> dict[str, float]:
        """Settings whose usual values would cost too many requests here."""
        return {"interval": 10.0, "rescan": 120.0} if self.is_remote else {}

    def require_url(self, where: str = "") -> None:
        """For one that was given storage_options of its own."""
        if not self.is_remote:
            raise ConfigError(f"{where}storage_options are for URLs, and this is a path. Remove them.")


def resolve(logdir: str, options: Mapping[str, Any] | None = None) -> Location:
    """The one spelling of a log directory. Credentials in its URL beat those in `options`."""
    location = _resolve(logdir, options)
    path = location.name
    if not location.is_remote and os.path.isfile(path) and "tfevents" not in os.path.basename(path):
        remedy = f"Did you mean --config {logdir}?" if path.endswith(".toml") else "Give a log directory."
        raise ConfigError(f"{logdir} is not an event file: those have 'tfevents' in their names. {remedy}")
    return location


def resolve_directory(target: str, options: Mapping[str, Any]) -> Location:
    """The same for a directory that a sink writes to."""
    location = _resolve(target, options)
    if not location.is_remote and os.path.isfile(location.name):
        raise ConfigError(f"{location.name} is a file. Name a directory.")
    return location


def _resolve(logdir: str, options: Mapping[str, Any] | None) -> Location:
    if not (url := _URL.fullmatch(logdir)):
        return _local(logdir)
    wrappers, scheme, rest = url[1], url[2].lower(), url[3]
    if wrappers:
        raise ConfigError(f"tbwatch must see the storage as it is now. Remove '{wrappers}' from the URL.")
    if scheme == "file":
        host, slash, path = rest.partition("/")
        if host not in ("", "localhost") or not slash:
            raise ConfigError("A file:// URL takes an absolute path and no host, as in file:///data/logs.")
        return _local(unquote(slash + path, errors="surrogateescape"))
    if re.search("[\0\udc80-\udcff]", rest):
        raise ConfigError(f"The {scheme}:// URL is not UTF-8 text. Check it for stray bytes.")
    if scheme in _BUCKET_SCHEMES:
        return _bucket(_BUCKET_SCHEMES[scheme], rest, options or {})
    if scheme in _AZURE_SCHEMES:
        return _container(scheme, rest, options or {})
    return _other(scheme, f"{scheme}://{rest}", options or {})


def _local(logdir: str) -> Location:
    if not logdir or "\0" in logdir:
        raise ConfigError(f"{logdir!r} is not a path. Give a log directory or an event file.")
    path = absolute_path(logdir)
    if (mistyped := _MISTYPED_URL.match(logdir)) and not os.path.exists(path):
        raise ConfigError(
            f"A URL has a colon and two slashes, as in {mistyped[1].lower()}://bucket/logs. "
            "For a directory of this name, put ./ before it."
        )
    return Location(path)


def _bucket(scheme: str, rest: str, options: Mapping[str, Any]) -> Location:
    """A key is taken letter for letter, as the clouds' own tools take it: %, ? and # mean nothing."""
    rest, own = _split_oss_fields(rest) if scheme == "oss" else (rest, {})
    login, rest = _split_login(rest, host=r"[^:@]*")
    if login:
        key, _, secret = login.partition(":")
        if scheme == "gs" or not (key and secret):
            raise _misplaced_credentials(scheme)
        own |= {"key": unquote(key), "secret": unquote(secret)}
    bucket, _, prefix = rest.partition("/")
    if _SECRET_QUERY.search(rest):
        raise _misplaced_credentials(scheme)
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]*", bucket):
        raise ConfigError(
            f"The {scheme}:// URL does not start with a bucket's name. Write {scheme}://bucket/logs; "
            "an endpoint goes in storage_options, in the config file."
        )
    secrets = tuple(own[name] for name in ("key", "secret") if name in own)
    name = f"{scheme}://{bucket}/{prefix}".rstrip("/")
    return Location(name, scheme, "", {**options, **own}, secrets, bucket, prefix.rstrip("/"))


def _container(scheme: str, rest: str, options: Mapping[str, Any]) -> Location:
    """Azure's. The name keeps the URL's own spelling, under which its points may be stored already."""
    rest, *sas = _SAS.split(rest, maxsplit=1)
    rest = rest.rstrip("/")
    if _SECRET_QUERY.search(rest) or re.search(r"[?&;]sig=|AccountKey=", rest, re.I):
        raise _misplaced_credentials("az")
    place = next(filter(None, (re.match(rf"{form}(/|$)", rest) for form in _AZURE_PLACES)), None)
    if not place or re.fullmatch(_AZURE_HOST, place["container"]):
        raise ConfigError(
            f"The {scheme}:// URL does not start with a container's name. "
            f"Write {scheme}://CONTAINER@ACCOUNT/logs; a key or an endpoint goes in "
            "AZURE_STORAGE_CONNECTION_STRING, or in storage_options."
        )
    options = {**options, "sas_token": sas[0]} if sas else options
    prefix, account = rest[place.end() :], place["account"] or ""
    return Location(f"{scheme}://{rest}", "az", "", options, tuple(sas), place["container"], prefix, account)


def _split_oss_fields(rest: str) -> tuple[str, dict[str, str]]:
    """`bucket?id=ID&key=KEY&host=HOST/path`, or the same with control characters."""
    bucket, *fields = _OSS_FIELD.split(rest)
    if not fields or "/" in bucket:
        return rest, {}
    scheme, last, path = re.findall(r"(https?://|)([^/]*)(.*)", fields[-1], re.DOTALL)[0]
    values = dict(zip(fields[::2], [*fields[1:-1:2], scheme + last], strict=True))
    if any(not value or re.search(r"[?&\\\x01\x02]", value) for value in values.values()):
        raise _misplaced_credentials("oss")
    return bucket + path, {_OSS_OPTIONS[name]: value for name, value in values.items()}


def _split_login(rest: str, host: str) -> tuple[str, str]:
    """What stands before the @, and the rest. People paste secrets with / and @ in them unescaped."""
    if "@" not in rest or re.fullmatch(host, rest.partition("/")[0]):
        return "", rest
    end = rest.find("/", rest.index("@"))
    login = rest[: rest.rindex("@", 0, len(rest) if end < 0 else end)]
    return login, rest[len(login) + 1 :]


def _misplaced_credentials(scheme: str) -> ConfigError:
    form = {
        "s3": "s3://KEY:SECRET@bucket/logs",
        "oss": "oss://bucket?id=ID&key=KEY&host=HOST/logs",
        "az": "az://CONTAINER@ACCOUNT/logs?SAS",
    }.get(scheme)
    return ConfigError(
        f"The {scheme}:// URL seems to hold credentials, in a form that tbwatch does not know. "
        f"Put them in storage_options, in the config file{f', or write {form}' if form else ''}."
    )


def _other(scheme: str, url: str, options: Mapping[str, Any]) -> Location:
    """fsspec chains URLs with ::, as in zip://logs::s3://bucket/logs.zip."""
    names, secrets = list[str](), list[str]()
    for link in re.split(r"::(?=\w+://)", url):
        link_scheme, _, rest = link.partition("://")
        if link_scheme in _BUCKET_SCHEMES:
            bucket = _bucket(_BUCKET_SCHEMES[link_scheme], rest, {})
            names.append(bucket.name)
            secrets += bucket.secrets
            continue
        login, rest = ("", rest) if link_scheme in _AT_NAMES_A_PLACE else _split_login(rest, _HOST_AND_PORT)
        if re.match(r"[^/]*:\d+/[^?]*@", rest) and not login:
            raise ConfigError(
                f"The {link_scheme}:// URL has either a / in its password or an @ in its path. "
                "Write %2F or %40 there, or put the password in storage_options."
            )
        if link_scheme in ("http", "https") and "?" in rest:
            is_azure = re.match(_AZURE_HOST, rest)
            remedy = (
                "Write az://CONTAINER@ACCOUNT/logs?SAS." if is_azure else "Put headers in storage_options."
            )
            raise ConfigError(f"An {link_scheme}:// URL cannot have a query. {remedy}")
        rest, *query = re.split(r"[?\x01]", rest, maxsplit=1)
        names.append(f"{link_scheme}://{rest.rstrip('/')}")
        secrets += [login, login.partition(":")[2], *query, *re.findall(r"=([^&\x02]{8,})", "".join(query))]
    return Location("::".join(names), scheme, url, options, (*secrets, *map(unquote, secrets)))
