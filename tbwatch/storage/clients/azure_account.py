"""Which Azure account is meant, and how to sign in to it. The options and variables are those of adlfs."""

import base64
import inspect
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from azure.core.credentials import TokenCredential
from azure.storage.blob import BlobServiceClient

from tbwatch.errors import ConfigError
from tbwatch.storage.clients.options import checked
from tbwatch.storage.location import Location

_PRINCIPAL = ("tenant_id", "client_id", "client_secret")
_LOGINS = ("credential", "account_key", "sas_token", *_PRINCIPAL, "anon")
_TEXTS = ("account_name", "connection_string", "account_key", "sas_token", *_PRINCIPAL)
_CLI_VARIABLES = {"account_name": "AZURE_STORAGE_ACCOUNT", "account_key": "AZURE_STORAGE_KEY"}
# These tune what adlfs does and tbwatch does not, so a table that serves both may have them.
_UNUSED = (
    "assume_container_exists", "blocksize", "connection_timeout", "default_cache_type", "default_fill_cache",
    "max_concurrency", "read_timeout", "use_listings_cache", "version_aware",
)  # fmt: skip

Settings = dict[str, Any]


@dataclass(frozen=True)
class Account:
    name: str
    endpoint: str
    login: Mapping[str, Any] = field(repr=False)  # Empty for Azure's default credentials.


def find_account(location: Location) -> tuple[Account, float]:
    """With the timeout. The URL beats the options, and those the variables."""
    host, options = location.account, location.options
    own, timeout = checked(
        {name: value for name, value in options.items() if name not in _UNUSED and value is not None},
        **dict.fromkeys((*_TEXTS, "account_host"), (str,)),
        anon=(bool,),
        credential=(str, TokenCredential),
    )
    own = _spelt_out(own, "storage_options: connection_string")
    in_url = host.partition(".")[0].lower()
    if in_url and own.get("account_name", in_url) != in_url:
        raise ConfigError("the URL names one account and storage_options another. Correct one of them.")
    name = in_url or own.get("account_name", "")
    ambient = _ambient(name)
    name = name or ambient.get("account_name", "")
    endpoint = own.get("account_host") or ambient.get("account_host") or _usual_host(host or name)
    if not endpoint:
        raise ConfigError(
            "no account is named. Write az://CONTAINER@ACCOUNT/logs, "
            "or set AZURE_STORAGE_ACCOUNT_NAME or AZURE_STORAGE_CONNECTION_STRING."
        )
    if not re.fullmatch(r"(https?://)?[\w.-]+(:\d+)?[\w/-]*", endpoint):
        raise ConfigError("the account's name or host is malformed. Write it as in myaccount.")
    login = {"sas_token": own["sas_token"]} if location.secrets else _login(own) or _login(ambient)
    if login.keys() & _PRINCIPAL:  # Its ids may be in a file, and its secret in a variable.
        login = {key: value for key, value in (ambient | login).items() if key in _PRINCIPAL}
    account = Account(name, endpoint.rstrip("/") if "://" in endpoint else f"https://{endpoint}", login)
    _check(account)
    return account, timeout


def _usual_host(host: str) -> str:
    """An account with a hierarchical namespace has two hosts, which show the same files."""
    return host.replace(".dfs.", ".blob.", 1) if "." in host or not host else f"{host}.blob.core.windows.net"


def _ambient(account: str) -> Settings:
    """What the variables say, unless they are for another account."""
    found: Settings = {name: _variable(name) for name in _TEXTS if _variable(name)}
    if "connection_string" in found:  # It is whole, and the others may be for another account.
        found = {"connection_string": found["connection_string"]}
    elif _variable("anon").lower() not in ("", "false", "f", "0"):
        found["anon"] = True
    found = _spelt_out(found, "AZURE_STORAGE_CONNECTION_STRING")
    if account and found.get("account_name", "" if "account_host" in found else account) != account:
        return {name: found[name] for name in _PRINCIPAL if name in found}  # It belongs to no account.
    return found


def _variable(option: str) -> str:
    names = (f"AZURE_STORAGE_{option.upper()}", _CLI_VARIABLES.get(option, ""))
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def _spelt_out(settings: Settings, where: str) -> Settings:
    """With the parts of a connection string in its place, and a `credential` in text as what it is."""
    settings = dict(settings)
    if isinstance(settings.get("credential"), str):
        text = settings.pop("credential")
        settings["sas_token" if "sig=" in text else "account_key"] = text
    if "connection_string" not in settings:
        return settings
    try:
        service = BlobServiceClient.from_connection_string(settings.pop("connection_string"))
    except (ValueError, TypeError):
        raise ConfigError(f"{where} is malformed. Copy it whole, from the account's access keys.") from None
    endpoint, _, sas = service.url.partition("?")
    in_host = re.match(r"https?://(\w+)[\w.-]*\.blob\.", endpoint)  # The SDK knows only the usual hosts.
    place = {"account_name": service.account_name or (in_host and in_host[1]), "account_host": endpoint}
    login = _login({"account_key": getattr(service.credential, "account_key", ""), "sas_token": sas})
    return {"anon": True} | login | settings | {name: value for name, value in place.items() if value}


def _login(settings: Settings) -> Settings:
    """The first way to sign in that the settings have."""
    first = next((name for name in _LOGINS if settings.get(name)), "")
    return {
        name: settings[name] for name in (_PRINCIPAL if first in _PRINCIPAL else [first]) if name in settings
    }


def _check(account: Account) -> None:
    login = account.login
    if "account_key" in login:
        if not account.name:
            raise ConfigError("an account key needs the account's name. Give account_name too.")
        try:
            base64.b64decode(login["account_key"], validate=True)
        except ValueError:
            raise ConfigError(
                "the account key is not base64. Copy it whole, with any = at its end."
            ) from None
    elif "sas_token" in login:
        if not re.search(r"(^|[?&])sig=[^&]", login["sas_token"]):
            raise ConfigError("the SAS token has no sig=. Copy it whole, and put it in quotes in a shell.")
    elif "client_secret" in login and len(login) < len(_PRINCIPAL):
        raise ConfigError("a client_secret needs client_id and tenant_id. Give all three.")
    elif inspect.iscoroutinefunction(getattr(login.get("credential"), "get_token", None)):
        raise ConfigError("the credential is asynchronous. Take it from azure.identity, without the .aio.")
    elif "anon" not in login and not account.endpoint.startswith("https://"):
        raise ConfigError("an access token is not sent over http://. Use https://, a key or a SAS token.")
