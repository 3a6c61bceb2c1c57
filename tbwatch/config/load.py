"""Merges the layers: a flag beats a variable, which beats the file."""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import MISSING, fields, replace
from itertools import count

from tbwatch.common.text import as_unicode
from tbwatch.config import values
from tbwatch.config.layers import Layer, from_file, from_flags, from_table, from_variables, normalized, parse
from tbwatch.config.options import OPTIONS, READING_KEYS, SINK_KEYS, SOURCE_KEYS
from tbwatch.config.settings import Address, Settings, SinkSettings, SourceSettings
from tbwatch.errors import ConfigError
from tbwatch.selection import Globs, Selection
from tbwatch.storage.location import resolve
from tbwatch.storage.walk import neighbours_of

# Those with a default of their own are taken as they are given.
_PLAIN_KEYS = [field.name for field in fields(Settings) if field.default is not MISSING]


def load_settings(
    flags: Mapping[str, object], environ: Mapping[str, str], *, listens: bool = True
) -> Settings:
    """`listens` says whether a daemon has a port by default."""
    file, overrides = _layers(flags, environ)
    merged = _merge(file, overrides)
    once = merged.get("once", False)
    if "dask" in merged and not once:
        raise ConfigError(
            "--dask is for a backfill, so add --once. To watch from several machines, use --shard."
        )
    if "dask" in merged and merged.get("notify"):
        raise ConfigError("--dask cannot notify. Leave out --notify, or give it to `tbwatch serve`.")
    listen = merged.get("listen", Address("127.0.0.1", 9606) if listens and not once else None)
    default_sinks = ["sqlite:tbwatch.db", "prometheus"] if listen and not once else ["sqlite:tbwatch.db"]
    return Settings(
        sources=_sources(file, overrides, once),
        sinks=_sinks(merged.get("sink", default_sinks), overrides.get("config", "")),
        state=_state(merged, environ),
        state_given="state" in merged,
        listen=listen,
        **{key: merged[key] for key in _PLAIN_KEYS if key in merged},
    )


def load_state_directory(flags: Mapping[str, object], environ: Mapping[str, str]) -> str:
    return _state(_merge(*_layers(flags, environ)), environ)


def _layers(flags: Mapping[str, object], environ: Mapping[str, str]) -> tuple[Layer, Layer]:
    overrides = _merge(from_variables(environ), from_flags(flags))
    return from_file(overrides["config"]) if "config" in overrides else {}, overrides


def _merge(*layers: Layer) -> Layer:
    """Later layers win. Labels merge by key."""
    merged = {key: value for layer in layers for key, value in layer.items()}
    merged["label"] = {key: value for layer in layers for key, value in layer.get("label", {}).items()}
    return merged


def _state(merged: Layer, environ: Mapping[str, str]) -> str:
    # systemd joins several state directories with colons.
    default = environ.get("STATE_DIRECTORY", "").split(os.pathsep)[0] or ".tbwatch"
    return values.path(merged.get("state", default))


def _selection(layer: Layer) -> Selection:
    return Selection(
        runs=Globs(layer.get("include_run", ()), layer.get("exclude_run", ()), layer.get("shard")),
        tags=Globs(layer.get("include_tag", ()), layer.get("exclude_tag", ())),
        labels=layer.get("label", {}),
    )


def _sources(file: Layer, overrides: Layer, once: bool) -> list[SourceSettings]:
    entries = overrides.get("logdir") or [*file.get("logdir", []), *values.as_list(file.get("source", []))]
    if not entries:
        raise ConfigError("No log directory was given. Name one, as in `tbwatch runs/`, or see --help.")
    if len(entries) > 1 and "name" in file | overrides:
        raise ConfigError(
            f"--name names a single source, and there are {len(entries)}. "
            "Name each in a [[source]] table of the config file."
        )
    defaults = {"wait_for_logdir": 0.0 if once else math.inf}
    sources: dict[str, SourceSettings] = {}
    for number, entry in enumerate(entries, 1):
        where = f"{overrides.get('config')}: source {number}"
        own = _source_table(entry, where)
        location = resolve(own["logdir"][0], _storage_options(file | own, where))
        if "storage_options" in own:
            location.require_url(f"{where}: ")
        layer = _merge(defaults, location.defaults, file, own, overrides)
        real_path = None if "name" in layer else location.real_path
        name = layer.get("name", as_unicode(real_path or location.name))
        reading = {key: layer[key] for key in READING_KEYS if key in layer}
        source = SourceSettings(location, name, _selection(layer), **reading, is_unnamed=bool(real_path))
        sources[name] = _one_of(sources[name], source) if name in sources else source
    unnamed = [source for source in sources.values() if source.is_unnamed]
    if all(source.selection == unnamed[0].selection for source in unnamed):  # Else one may want more.
        neighbours = neighbours_of((source.location.name, source.selection.runs) for source in unnamed)
        sources |= {source.name: replace(source, neighbours=neighbours) for source in unnamed}
    return list(sources.values())


def _one_of(first: SourceSettings, second: SourceSettings) -> SourceSettings:
    """`runs/*` also names a link such as `latest`, which may move on while the directory stays."""
    is_link = first.is_unnamed and first.location != second.location
    if not is_link or replace(first, location=second.location) != second:
        raise ConfigError(f"The source {first.name} is given twice. Remove one, or name them apart.")
    return first if as_unicode(first.location.name) == first.name else second


def _storage_options(layer: Layer, where: str) -> Layer:
    if not isinstance(options := layer.get("storage_options", {}), dict):
        raise ConfigError(f"{where}: storage_options is a table, as in storage_options = {{ anon = true }}.")
    return normalized(options, f"{where}: storage_options")


def _source_table(entry: object, where: str) -> Layer:
    if isinstance(entry, str):
        return {"logdir": [entry]}
    if isinstance(entry, dict):
        _refuse_misplaced(entry, SOURCE_KEYS, where)
        layer = from_table(entry, SOURCE_KEYS, where)
        if len(layer.get("logdir", [])) == 1 and isinstance(layer["logdir"][0], str):
            return layer
    raise ConfigError(f'{where} needs one log directory, as in logdir = "runs".')


def _sinks(entries: list[object], config: str) -> list[SinkSettings]:
    if not entries:
        raise ConfigError("The list of sinks is empty. Name one, or leave the setting out for the default.")
    sinks = [_sink(entry, f"{config}: sink {number}") for number, entry in enumerate(entries, 1)]
    names = [sink.name for sink in sinks if sink.name]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ConfigError(f"Two sinks are named '{repeated[0]}'. Rename one.")
    for index, sink in enumerate(sinks):
        if not sink.name:
            candidates = (sink.kind if n == 1 else f"{sink.kind}-{n}" for n in count(1))
            names.append(next(name for name in candidates if name not in names))
            sinks[index] = replace(sink, name=names[-1])
    return sinks


def _sink(entry: object, where: str) -> SinkSettings:
    if isinstance(entry, str):
        return SinkSettings(*split_sink(entry), name="")
    if not isinstance(entry, dict):
        raise ConfigError(f'{where} is neither text, as in "sqlite:tbwatch.db", nor a table.')
    _refuse_misplaced(entry, (*SINK_KEYS, "storage_options"), where)
    table = normalized(entry, where)
    if "kind" not in table:
        raise ConfigError(f"{where} has no key 'kind'. Add one, as in kind = \"sqlite\".")
    layer = from_table({key: table[key] for key in table if key in SINK_KEYS}, SINK_KEYS, where)
    return SinkSettings(
        kind=parse(values.text, layer["kind"], f"{where}: kind").strip().lower(),
        target=parse(values.text, layer["target"], f"{where}: target") if "target" in layer else "",
        name=layer.get("name", ""),
        selection=_selection(layer),
        options={key: table[key] for key in table if key not in SINK_KEYS},
    )


def split_sink(spec: str) -> tuple[str, str]:
    """The kind and the target of `KIND[:TARGET]`. In `KIND://...` the whole URL is the target."""
    kind, _, target = spec.partition(":")
    if not re.fullmatch(r"[\w+-]+", kind.strip()) or "\0" in target:
        raise ConfigError(
            f"The sink '{kind}' does not start with a kind. "
            "Write it as in sqlite:FILE, stats:URL or prometheus; --help lists the kinds."
        )
    return kind.strip().lower(), spec if target.startswith("//") else target


def _refuse_misplaced(table: Mapping[str, object], allowed: tuple[str, ...], where: str) -> None:
    """In TOML, a key that is added at the end of the file lands in the last table."""
    for key in normalized(table, where):
        if key in (*OPTIONS, "storage_options") and key not in allowed:
            raise ConfigError(
                f"{where}: '{key}' does not belong in this table. Move it to the top of the file."
            )
