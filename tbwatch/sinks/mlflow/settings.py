"""Which server, login and experiment, from the sink's table and from where MLflow's own client looks."""

import configparser
import io
import os
import re
import ssl
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote, urlencode

import urllib3

from tbwatch.common.text import decoded
from tbwatch.config import values
from tbwatch.config.layers import parse
from tbwatch.config.tokens import read_token
from tbwatch.errors import ConfigError
from tbwatch.sinks.http.client import checked_url
from tbwatch.sinks.http.login import Login, add_certificate, trusting, unescaped
from tbwatch.sinks.mlflow.names import fitted
from tbwatch.sinks.options import refuse_unknown_options, variable
from tbwatch.sinks.protocol import SinkContext

_DEFAULT_EXPERIMENT = "tbwatch"
_LONGEST_EXPERIMENT = 500
_EXAMPLE = "mlflow:http://127.0.0.1:5000"
_TOKEN = "MLFLOW_TRACKING_TOKEN"
_USERNAME = "MLFLOW_TRACKING_USERNAME"
_PASSWORD = "MLFLOW_TRACKING_PASSWORD"
_INSECURE = "MLFLOW_TRACKING_INSECURE_TLS"
_SERVER_CERT = "MLFLOW_TRACKING_SERVER_CERT_PATH"
_CLIENT_CERT = "MLFLOW_TRACKING_CLIENT_CERT_PATH"
_LOGIN_FILE = "~/.mlflow/credentials"
_USER_IN_URL = re.compile(r"(https?://)([^:/?#]*):?([^/?#]*)@(.*)", re.IGNORECASE)


class MlflowSettings(NamedTuple):
    url: str
    user: tuple[str, str] | None  # From the URL.
    workspace: str
    experiment_name: str  # One of these two may be empty.
    experiment_id: str

    @property
    def target(self) -> str:
        parts = {
            "workspace": self.workspace,
            "experiment": self.experiment_name,
            "experiment_id": "" if self.experiment_name else self.experiment_id,
        }
        return f"{self.url}?{urlencode({key: part for key, part in parts.items() if part}, quote_via=quote)}"

    def login(self) -> Login:
        token, if_denied = None, f"Set {_USERNAME} and {_PASSWORD}, or {_TOKEN}."
        if user := self.user or _saved_user():
            where = "the URL" if self.user else f"{_USERNAME} and {_PASSWORD}, or {_LOGIN_FILE}"
            if_denied = f"Check the login in {where}, and that it may edit the experiment."
        elif token := read_token(None, _TOKEN):
            if_denied = f"Check {_TOKEN}, and that it may edit the experiment."
        login = Login(_tls(), ca_goes_in=_SERVER_CERT, if_denied=if_denied, user=user, token=token)
        if self.workspace:  # Added afterwards, since it is no secret.
            login.headers["X-MLFLOW-WORKSPACE"] = self.workspace
        return login


def read_settings(context: SinkContext) -> MlflowSettings:
    refuse_unknown_options(context, ("experiment",))
    workspace = variable("MLFLOW_WORKSPACE") or ""
    if not re.fullmatch(r"[\w.-]*", workspace, re.ASCII):
        raise ConfigError("MLFLOW_WORKSPACE is no workspace's name. Use letters, digits and dashes.")
    return MlflowSettings(*_server(context.target.strip()), workspace, *_experiment(context))


def _server(target: str) -> tuple[str, tuple[str, str] | None]:
    uri, user = target or variable("MLFLOW_TRACKING_URI"), None
    if not uri:
        raise ConfigError(f"no server is named. Write it as in {_EXAMPLE}, or set MLFLOW_TRACKING_URI.")
    if not uri.lower().startswith(("http://", "https://")):
        raise ConfigError(
            f"{'the target' if target else 'MLFLOW_TRACKING_URI'} is not an http:// or https:// URL. "
            f"Write it as in {_EXAMPLE}. For files or a database, start `mlflow server` on them first."
        )
    if "#/experiments/" in uri:
        raise ConfigError(
            "the URL is that of a page. End it before the #, and give the experiment in MLFLOW_EXPERIMENT_ID."
        )
    if found := _USER_IN_URL.fullmatch(uri):
        uri, user = found[1] + found[4], (unescaped(found[2]), unescaped(found[3]))
    return checked_url(uri, _EXAMPLE, f"a login goes in {_USERNAME} and {_PASSWORD}"), user


def _experiment(context: SinkContext) -> tuple[str, str]:
    if "experiment" in context.options:
        name, number = str(parse(values.text, context.options["experiment"], "experiment")), ""
    else:
        name, number = os.environ.get("MLFLOW_EXPERIMENT_NAME", ""), variable("MLFLOW_EXPERIMENT_ID") or ""
        name = name or ("" if number else _DEFAULT_EXPERIMENT)
    if not re.fullmatch(r"[\w-]*", number, re.ASCII):
        raise ConfigError("MLFLOW_EXPERIMENT_ID is no id. Give a name in MLFLOW_EXPERIMENT_NAME.")
    if not (name.strip() or number) or fitted(name, _LONGEST_EXPERIMENT) != name:
        raise ConfigError(
            f"MLflow cannot take the experiment's name. Give 1 to {_LONGEST_EXPERIMENT} characters of UTF-8."
        )
    return name, number


def _saved_user() -> tuple[str, str] | None:
    file = configparser.ConfigParser()
    try:
        with suppress(OSError), open(os.path.expanduser(_LOGIN_FILE), "rb") as opened:
            file.read_file(io.StringIO(decoded(opened.read()), newline=None))
        username, password = (
            os.environ.get(name) or file.get("mlflow", name.lower(), fallback="")
            for name in (_USERNAME, _PASSWORD)
        )
    except UnicodeDecodeError:
        raise ConfigError(f"{_LOGIN_FILE} is not UTF-8. Save it as UTF-8.") from None
    except configparser.Error:  # Its message quotes the file.
        raise ConfigError(
            f"Cannot parse {_LOGIN_FILE}. It takes a line [mlflow], then {_USERNAME.lower()} = ... "
            f"and {_PASSWORD.lower()} = ..., with %% for each %."
        ) from None
    return (username, password) if username and password else None


def _tls() -> ssl.SSLContext:
    insecure = variable(_INSECURE, str.lower) or "false"
    if insecure not in ("true", "1", "false", "0"):
        raise ConfigError(f"{_INSECURE} is neither true nor false. Set it to one of them.")
    if insecure in ("true", "1"):
        if variable(_SERVER_CERT):
            raise ConfigError(f"{_INSECURE} and {_SERVER_CERT} contradict each other. Unset one.")
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)  # It would break the JSON log.
    else:
        trusted = variable(_SERVER_CERT) or variable("REQUESTS_CA_BUNDLE")
        is_directory = trusted and os.path.isdir(trusted)
        tls = ssl.create_default_context(capath=trusted) if is_directory else trusting(trusted)
    if path := variable(_CLIENT_CERT):
        add_certificate(tls, path, None, f"Give one PEM file with both in {_CLIENT_CERT}.")
    return tls
