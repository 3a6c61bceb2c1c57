"""The sink `mlflow:URL`, over MLflow's REST API."""

from tbwatch.sinks.mlflow.sink import MlflowSink

__all__ = ["MlflowSink"]
