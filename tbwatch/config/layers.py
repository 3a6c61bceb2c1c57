"""The three places that settings come from. Each gives a Layer: parsed values by key."""

import re
import tomllib
from collections.abc import Callable, Collection, Mapping
from typing import Any

from tbwatch.common.text import decoded, suggestion
from tbwatch.config.options import OPTIONS, Option
from tbwatch.errors import ConfigError, explain

Layer = dict[str, Any]

_MAX_FILE_SIZE = 1 << 20

# Paths, URLs and labels often hold commas, so those split less eagerly.
_SEPARATORS = {"logdir": r"\n", "notify": r"\s+|,(?=\s*[\w+]+://)", "label": r"\n|,(?=\s*[^,=]+=)"}


def parse(parser: Callable[[object], Any], value: object, where: str) -> Any:
    try:
        return parser(value)
    except ConfigError as error:
        raise ConfigError(f"{where}: {error}") from None


def from_flags(flags: Mapping[str, object], options: Mapping[str, Option] = OPTIONS) -> Layer:
    return {
        key: parse(option.parse, flags[key], option.flag)
        for key, option in options.items()
        if flags.get(key) is not None
    }


def from_variables(environ: Mapping[str, str], options: Mapping[str, Option] = OPTIONS) -> Layer:
    # Other TBWATCH_ variables are ignored: Kubernetes injects some for a Service of that name.
    return {
        key: parse(option.parse, _split(option, value), option.variable)
        for key, option in options.items()
        if (value := environ.get(option.variable, "").strip())
    }


def _split(option: Option, value: str) -> object:
    if not option.repeatable:
        return value
    if re.match(r"""\[\s*["'\]]""", value):
        try:
            return tomllib.loads(f"list = {value}")["list"]
        except tomllib.TOMLDecodeError:
            raise ConfigError(f'{option.variable}: not a valid list. Write it as ["one", "two"].') from None
    items = re.split(_SEPARATORS.get(option.key, r"[\n,]"), value)
    return [item.strip() for item in items if item.strip()]


def from_table(
    table: Mapping[str, object], keys: Collection[str], where: str, options: Mapping[str, Option] = OPTIONS
) -> Layer:
    layer = {}
    for key, value in normalized(table, where).items():
        if key not in keys:
            raise ConfigError(f"{where}: unknown key '{key}'. {suggestion(key, keys)}")
        layer[key] = parse(options[key].parse, value, f"{where}: {key}") if key in options else value
    return layer


def normalized(table: Mapping[str, object], where: str) -> dict[str, object]:
    """Keys may be spelt with dashes, as the flags are."""
    result = {}
    for key, value in table.items():
        if (key := key.replace("-", "_")) in result:
            raise ConfigError(f"{where}: '{key}' is given twice, with - and with _. Remove one.")
        result[key] = value
    return result


def from_file(path: str) -> Layer:
    table = parse_toml(read_settings(path, "config file"), path)
    if "db" in table:
        raise ConfigError(f"{path}: 'db' is the server's. Move it into a table [serve].")
    return from_table(table, {*OPTIONS, "source", "storage_options", "serve"} - {"config"}, path)


def read_settings(path: str, noun: str) -> bytes:
    try:
        with open(path, "rb") as file:
            data = file.read(_MAX_FILE_SIZE + 1)
    except FileNotFoundError:
        raise ConfigError(f"The {noun} {path} does not exist. Check the path.") from None
    except OSError as error:
        raise ConfigError(f"Cannot read the {noun} {path}: {explain(error)}") from None
    if len(data) > _MAX_FILE_SIZE:
        raise ConfigError(f"{path} is over 1 MiB, too large for a {noun}. Check the path.")
    return data


def parse_toml(data: bytes, path: str) -> dict[str, Any]:
    try:
        return tomllib.loads(re.sub(r"\r\n?", "\n", decoded(data)))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}: line {line} is not UTF-8. Save the file as UTF-8.") from None
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply to be a config file. Check the path.") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(
            f"{path} is not valid TOML: {error}. Text and durations need straight quotes, as in "
            "\"30s\"; a path with backslashes needs single ones, as in 'C:\\logs'."
        ) from None
