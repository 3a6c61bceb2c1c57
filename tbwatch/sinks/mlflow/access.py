"""Credentials and TLS, from where MLflow's own client takes them."""

import base64
import configparser
import os
import ssl

import urllib3

from tbwatch.errors import ConfigError, explain
from tbwatch.sinks.mlflow.settings import Settings, variable
from tbwatch.sinks.web import Access, trusting
from tbwatch.stats.tokens import read_token

_TOKEN = "MLFLOW_TRACKING_TOKEN"
_USERNAME = "MLFLOW_TRACKING_USERNAME"
_PASSWORD = "MLFLOW_TRACKING_PASSWORD"
_INSECURE = "MLFLOW_TRACKING_INSECURE_TLS"
_SERVER_CERT = "MLFLOW_TRACKING_SERVER_CERT_PATH"
_CLIENT_CERT = "MLFLOW_TRACKING_CLIENT_CERT_PATH"
_LOGIN_FILE = "~/.mlflow/credentials"


def read_access(settings: Settings) -> Access:
    headers = {"X-MLFLOW-WORKSPACE": settings.workspace} if settings.workspace else {}
    secrets, if_denied = [], f"Set {_USERNAME} and {_PASSWORD}, or {_TOKEN}."
    if login := settings.login or _login():
        encoded = base64.b64encode(":".join(login).encode(errors="surrogateescape")).decode()
        headers["Authorization"], secrets = f"Basic {encoded}", [encoded, login[1] or login[0]]
        where = "the URL" if settings.login else f"{_USERNAME} and {_PASSWORD}, or {_LOGIN_FILE}"
        if_denied = f"Check the login in {where}, and that it may edit the experiment."
    elif token := read_token(None, _TOKEN):
        headers["Authorization"], secrets = f"Bearer {token}", [token]
        if_denied = f"Check {_TOKEN}, and that it may edit the experiment."
    return Access(
        tls=_tls(),
        headers=headers,
        secrets=secrets,
        if_denied=if_denied,
        if_untrusted=f"For a private CA, set {_SERVER_CERT}.",
    )


def _login() -> tuple[str, str] | None:
    file = configparser.ConfigParser()
    try:
        file.read(os.path.expanduser(_LOGIN_FILE), "utf-8-sig")
        username, password = (
            os.environ.get(name) or file.get("mlflow", name.lower(), fallback="")
            for name in (_USERNAME, _PASSWORD)
        )
    except (configparser.Error, UnicodeDecodeError):  # Their messages quote the file.
        raise ConfigError(
            f"Cannot parse {_LOGIN_FILE}. It takes a line [mlflow], then {_USERNAME.lower()} = ... "
            f"and {_PASSWORD.lower()} = ..., with %% for each %."
        ) from None
    return (username, password) if username and password else None


def _tls() -> ssl.SSLContext:
    insecure = variable(_INSECURE).lower()
    if insecure not in ("", "true", "1", "false", "0"):
        raise ConfigError(f"{_INSECURE} is neither true nor false. Set it to one of them.")
    if insecure in ("true", "1"):
        if variable(_SERVER_CERT):
            raise ConfigError(f"{_INSECURE} and {_SERVER_CERT} contradict each other. Unset one.")
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)  # It would break the JSON log.
    else:
        trusted = variable(_SERVER_CERT) or variable("REQUESTS_CA_BUNDLE") or None
        is_directory = trusted and os.path.isdir(trusted)
        tls = ssl.create_default_context(capath=trusted) if is_directory else trusting(trusted)
    if path := variable(_CLIENT_CERT):
        try:
            tls.load_cert_chain(path, password="")  # Else OpenSSL asks at the terminal.
        except OSError as error:
            cause = "" if isinstance(error, ssl.SSLError) else f" {explain(error)}"
            raise ConfigError(
                f"Cannot use {path}, the file in {_CLIENT_CERT}.{cause} "
                "Give one PEM file with the certificate and its unencrypted key."
            ) from None
    return tls
