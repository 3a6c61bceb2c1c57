"""Tail TensorBoard event files and forward every scalar.

The names in `__all__` are the public interface. The submodules are private.
"""

from tbwatch.errors import ConfigError
from tbwatch.model import Batch
from tbwatch.reader import read
from tbwatch.sinks.protocol import Sink, SinkContext
from tbwatch.version import __version__

__all__ = ["Batch", "ConfigError", "Sink", "SinkContext", "__version__", "read"]
