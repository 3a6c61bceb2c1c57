"""Hyperparameters as MLflow's params, which are text and cannot change."""

import structlog

from tbwatch.common.text import counted
from tbwatch.model import Hparams, HparamValue
from tbwatch.sinks.http.replies import Refused
from tbwatch.sinks.http.writes import refused_alone
from tbwatch.sinks.mlflow.api import Api, in_requests, is_invalid
from tbwatch.sinks.mlflow.names import fitted, with_digest
from tbwatch.sinks.mlflow.run import KEY_TAG, MlflowRun, entries

log = structlog.get_logger()

_LONGEST_VALUE = 6000
_MOST_NAMED = 5


def write_params(api: Api, run: MlflowRun, present: dict[str, str], hparams: Hparams) -> None:
    """`present` is what the run has already."""
    new, changed, cut = {}, [], []
    for name, value in hparams.values.items():
        text = _spelt(value)
        key, kept = api.key(name), fitted(text, _LONGEST_VALUE)
        if has_changed := not _agree(present.get(key, kept), kept):
            key = with_digest(name, text, colons=api.takes_colons)
        if key not in present:
            new[key] = kept
            changed += [key] * has_changed
            cut += [key] * (len(text) > _LONGEST_VALUE)
    rejected = _store(api, run, entries(new))
    _warn(hparams, "changed", changed, "MLflow keeps the first value, so the new one is in")
    _warn(hparams, "cut", cut, f"MLflow takes {_LONGEST_VALUE} characters, so the end is missing in")
    _warn(hparams, "rejected", rejected, "MLflow takes other requests, but not")


def _spelt(value: HparamValue) -> str:
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _agree(present: str, new: str) -> bool:
    """The hparams plugin holds only floats, so a file that is read later may spell a value more exactly."""
    if new in ("True", "False"):
        return present in (new, str(int(new == "True")))
    return present == new or (new.isdecimal() and len(new) < 40 and present == _spelt(float(new)))


def _store(api: Api, run: MlflowRun, params: list[dict[str, str]]) -> list[str]:
    """Returns the keys of those that the server refuses."""

    def send(request: list[dict[str, str]]) -> Refused | list[list[dict[str, str]]]:
        try:
            api.call("runs/log-batch", run_id=run.id, params=request)
        except Refused as refusal:
            if is_invalid(refusal) or refusal.status == 413:
                return refusal
            raise
        return []

    rejected = []
    for param, _ in refused_alone(in_requests(params), send):
        # This changes nothing, and raises if the server refuses everything.
        api.call("runs/log-batch", run_id=run.id, tags=entries({KEY_TAG: run.key}))
        if send([param]):
            rejected.append(param["key"])
    return rejected


def _warn(hparams: Hparams, reason: str, keys: list[str], lead: str) -> None:
    if keys:
        named = ", ".join(keys[:_MOST_NAMED]) + ", ..." * (len(keys) > _MOST_NAMED)
        message = f"{lead} {counted(len(keys), 'param')}: {named}."
        log.warning("mlflow_params", message=message, reason=reason, source=hparams.source, run=hparams.run)
