"""Wiring: the daemon, one pass, and a pass on Dask."""
