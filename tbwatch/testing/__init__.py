"""Tests for a sink of your own. The names in `__all__` are public, and the submodules are private."""

from tbwatch.testing.conformance import SinkConformance
from tbwatch.testing.inputs import make_batch, make_context

__all__ = ["SinkConformance", "make_batch", "make_context"]
