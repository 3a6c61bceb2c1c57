"""The experiment that takes the runs. It is the sink's store: a new one gets everything again."""

from typing import Any

from tbwatch.errors import ConfigError, NewStore
from tbwatch.sinks.http.replies import Refused, wrong_reply
from tbwatch.sinks.mlflow.api import Api, error_code, is_missing
from tbwatch.sinks.mlflow.settings import MlflowSettings


class Experiment:
    def __init__(self, api: Api, settings: MlflowSettings) -> None:
        self.id = self.store_id = ""
        self._api = api
        self._name, self._wanted_id = settings.experiment_name, settings.experiment_id

    def open(self) -> None:
        found = self._find() or self._create()
        if self._wanted_id not in ("", found["experiment_id"]):
            raise ConfigError(
                f"MLflow's experiment '{self._name}' has the id {found['experiment_id']}, "
                f"but MLFLOW_EXPERIMENT_ID is {self._wanted_id}. Unset that or MLFLOW_EXPERIMENT_NAME."
            )
        self.id, self.store_id = found["experiment_id"], _store_id(found)

    def check(self) -> None:
        found = self._find()
        if not found or _store_id(found) != self.store_id:
            raise NewStore("its experiment keeps changing. Give all servers behind this URL one database")

    def _find(self) -> Any:
        try:
            if self._name:
                answer = self._api.fetch("experiments/get-by-name", experiment_name=self._name)
            else:
                answer = self._api.fetch("experiments/get", experiment_id=self._wanted_id)
        except Refused as refusal:
            if is_missing(refusal):
                return None
            raise
        found = answer.get("experiment")
        if not isinstance(found, dict) or "experiment_id" not in found:
            raise wrong_reply("MLflow's")
        if found.get("lifecycle_stage") == "deleted":
            raise ConfigError(
                f"MLflow's experiment '{found.get('name')}' is deleted, so the points wait. Run `mlflow "
                f"experiments restore -x {found['experiment_id']}`, or `mlflow gc` to have it filled anew, "
                "or choose another experiment."
            )
        return found

    def _create(self) -> Any:
        if self._wanted_id:
            wanted = f"the id {self._wanted_id}" + (self._name and f" and the name '{self._name}'")
            raise ConfigError(
                f"MLflow has no experiment with {wanted}. Correct MLFLOW_EXPERIMENT_ID, "
                "or unset it: an experiment that is chosen by its name is made if need be."
            )
        try:
            self._api.call("experiments/create", name=self._name)
        except Refused as refusal:
            if error_code(refusal) != "RESOURCE_ALREADY_EXISTS":  # Another watcher was quicker.
                raise
        if found := self._find():
            return found
        raise wrong_reply("MLflow's")


def _store_id(experiment: Any) -> str:
    """A wiped server gives out the same numbers again."""
    return f"{experiment['experiment_id']}@{experiment.get('creation_time', '')}"
