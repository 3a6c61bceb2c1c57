"""Flags, variables and the TOML file, merged into Settings."""
