"""Tells people of runs: the wording, where it goes, and a thread that keeps trying."""
