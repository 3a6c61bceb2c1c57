"""Judges a watcher's runs: gathers the facts, applies `analysis/`, and keeps and publishes the verdicts."""
