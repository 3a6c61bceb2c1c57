"""Sinks, found by kind in the entry-point group `tbwatch.sinks`."""

from pathlib import Path

from tbwatch.config.settings import Settings, SinkSettings
from tbwatch.errors import ConfigError
from tbwatch.sinks.protocol import Sink, SinkContext
from tbwatch.text import suggestion


def make_sinks(settings: Settings) -> list[Sink]:
    sinks = [_make_sink(sink, settings) for sink in settings.sinks]
    names: dict[str, str] = {}
    for sink, configured in zip(sinks, settings.sinks, strict=True):
        other = names.setdefault(sink.target or configured.kind, configured.name)
        if other != configured.name:
            raise ConfigError(
                f"The sinks {other} and {configured.name} have the same target. Remove or change one."
            )
    return sinks


def _make_sink(sink: SinkSettings, settings: Settings) -> Sink:
    from importlib.metadata import entry_points  # Slow to import, and `tbwatch.read` has no use for it.

    installed = entry_points(group="tbwatch.sinks")
    if not installed:
        raise ConfigError("No sinks are installed. Install tbwatch with pip, as its README says.")
    if sink.kind in ("http", "https"):
        raise ConfigError(
            f"A URL needs its sink's kind in front, as in --sink stats:{sink.kind}://HOST:9607."
        )
    if sink.kind not in installed.names:
        raise ConfigError(
            f"There is no sink of the kind '{sink.kind}'. {suggestion(sink.kind, installed.names)}"
        )
    context = SinkContext(
        target=sink.target,
        options=sink.options,
        once=settings.once,
        state_dir=Path(settings.state),
        _shard=settings.shard,
    )
    try:
        made: Sink = installed[sink.kind].load()(context)
    except ConfigError as error:
        raise ConfigError(f"Sink {sink.name}: {error}") from None
    except ImportError as error:
        raise ConfigError(f"Sink {sink.name} cannot be loaded: {error}. Install what it needs.") from None
    return made
