"""Sinks, found by kind in the entry-point group `tbwatch.sinks`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from tbwatch.common.text import suggestion
from tbwatch.config.settings import Settings, SinkSettings
from tbwatch.errors import ConfigError
from tbwatch.sinks.protocol import Sink, SinkContext

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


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
    entry = _find(sink.kind)
    context = SinkContext(
        target=sink.target,
        options=sink.options,
        once=settings.once,
        state_dir=Path(settings.state),
        shard=settings.shard,
    )
    subject = f"Sink {sink.name}, from the package {_package(entry)},"
    remedy = "Upgrade that package, or tell its authors."
    try:
        made: Sink = entry.load()(context)
        lacks = _lacks(made)
    except ConfigError as error:
        raise ConfigError(f"Sink {sink.name}: {error}") from None
    except ImportError as error:
        raise ConfigError(f"{subject} cannot be loaded: {error}. Install what it needs.") from None
    except (Exception, SystemExit) as error:  # An exit with 0 would pass for a delivery.
        cause = f"{type(error).__name__}: {error}".rstrip(".: ")
        raise ConfigError(f"{subject} cannot be loaded: {cause}. {remedy}") from None
    if lacks:
        raise ConfigError(f"{subject} lacks {' and '.join(lacks)}. {remedy}")
    return made


def _find(kind: str) -> EntryPoint:
    from importlib.metadata import entry_points  # Slow to import, and `tbwatch.read` has no use for it.

    installed = entry_points(group="tbwatch.sinks")
    if not installed:
        raise ConfigError("No sinks are installed. Install tbwatch with pip, as its README says.")
    if kind in ("http", "https"):
        raise ConfigError(f"A URL needs its sink's kind in front, as in --sink stats:{kind}://HOST:9607.")
    if kind not in installed.names:
        raise ConfigError(f"There is no sink of the kind '{kind}'. {suggestion(kind, installed.names)}")
    claims = installed.select(name=kind)
    if len(claims) > 1:  # Else the order of sys.path would decide where the points go.
        packages = " and ".join(sorted(map(_package, claims)))
        raise ConfigError(f"The packages {packages} each have a sink of the kind '{kind}'. Keep only one.")
    return claims[kind]


def _package(entry: EntryPoint) -> str:
    return f"{entry.dist.name} {entry.dist.version}" if entry.dist else entry.module


def _lacks(sink: object) -> list[str]:
    methods = [f"{name}()" for name in ("open", "write", "close") if not callable(getattr(sink, name, None))]
    return methods if isinstance(getattr(sink, "target", None), str) else [*methods, "a string `target`"]
