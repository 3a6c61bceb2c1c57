"""Which server and experiment, from the sink's table and MLflow's own variables."""

import os
import re
from typing import NamedTuple
from urllib.parse import quote, unquote, urlencode

from tbwatch.config import values
from tbwatch.config.layers import parse
from tbwatch.errors import ConfigError
from tbwatch.sinks.checks import refuse_unknown_options
from tbwatch.sinks.mlflow.names import fitted
from tbwatch.sinks.protocol import SinkContext
from tbwatch.sinks.web import checked_url

_DEFAULT_EXPERIMENT = "tbwatch"
_LONGEST_EXPERIMENT = 500
_EXAMPLE = "mlflow:http://127.0.0.1:5000"
_LOGIN = re.compile(r"(https?://)([^:/?#]*):?([^/?#]*)@(.*)", re.IGNORECASE)


class Settings(NamedTuple):
    url: str
    login: tuple[str, str] | None  # From the URL.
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


def variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def read_settings(context: SinkContext) -> Settings:
    refuse_unknown_options(context, ("experiment",))
    workspace = variable("MLFLOW_WORKSPACE")
    if not re.fullmatch(r"[\w.-]*", workspace, re.ASCII):
        raise ConfigError("MLFLOW_WORKSPACE is no workspace's name. Use letters, digits and dashes.")
    return Settings(*_server(context.target.strip()), workspace, *_experiment(context))


def _server(target: str) -> tuple[str, tuple[str, str] | None]:
    uri, login = target or variable("MLFLOW_TRACKING_URI"), None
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
    if found := _LOGIN.fullmatch(uri):
        uri, login = found[1] + found[4], (unquote(found[2]), unquote(found[3]))
    secrets_go = "a login goes in MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD"
    return checked_url(uri, _EXAMPLE, secrets_go), login


def _experiment(context: SinkContext) -> tuple[str, str]:
    if "experiment" in context.options:
        name, number = str(parse(values.text, context.options["experiment"], "experiment")), ""
    else:
        name, number = os.environ.get("MLFLOW_EXPERIMENT_NAME", ""), variable("MLFLOW_EXPERIMENT_ID")
        name = name or ("" if number else _DEFAULT_EXPERIMENT)
    if not re.fullmatch(r"[\w-]*", number, re.ASCII):
        raise ConfigError("MLFLOW_EXPERIMENT_ID is no id. Give a name in MLFLOW_EXPERIMENT_NAME.")
    if not (name.strip() or number) or fitted(name, _LONGEST_EXPERIMENT) != name:
        raise ConfigError(
            f"MLflow cannot take the experiment's name. Give 1 to {_LONGEST_EXPERIMENT} characters of UTF-8."
        )
    return name, number
