"""What the commands that look at a watcher's work need of its settings."""

import os
from collections.abc import Mapping

from tbwatch.config.load import load_settings, load_state_directory
from tbwatch.config.settings import SourceSettings
from tbwatch.errors import ConfigError
from tbwatch.state import State


def existing_state(flags: Mapping[str, object]) -> str:
    directory = load_state_directory(flags, os.environ)
    if not State.exists(directory):
        raise ConfigError(
            f"There is no state in {directory}. Give the --state or --config that tbwatch runs with."
        )
    return directory


def configured_sources(flags: Mapping[str, object]) -> list[SourceSettings]:
    """Those in the config file or the variables. A watcher may have had its own as arguments."""
    try:
        return load_settings(flags, os.environ).sources
    except ConfigError:
        return []
