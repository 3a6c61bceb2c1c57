"""Tail TensorBoard event files and forward every scalar.

The names in `__all__` are the public interface. The submodules are private.
"""

from tbwatch.errors import ConfigError, NewStore, RemoteError, StoreWentBack
from tbwatch.events.reader import read
from tbwatch.library import curves, runs
from tbwatch.model import Batch, Hparams, Receipt, Rename
from tbwatch.sinks.protocol import Sink, SinkContext, TooLarge
from tbwatch.verdict import Report
from tbwatch.version import __version__

__all__ = [
    "Batch", "ConfigError", "Hparams", "NewStore", "Receipt", "RemoteError", "Rename", "Report", "Sink",
    "SinkContext", "StoreWentBack", "TooLarge", "__version__", "curves", "read", "runs",
]  # fmt: skip
