"""Finds what goes wrong in a run, as its points stream by."""

from tbwatch.analysis.incidents.detector import Detector

__all__ = ["Detector"]
