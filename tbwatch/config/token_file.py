"""The file of `serve --tokens`. Anything in it may be a secret, so a message quotes only names and keys."""

import hashlib
import re
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple, TypeVar, get_args

from tbwatch.common.text import suggestion
from tbwatch.config import values
from tbwatch.config.layers import parse, parse_toml
from tbwatch.config.tokens import checked_token
from tbwatch.errors import ConfigError

T = TypeVar("T")

Side = Literal["read", "write"]
SIDES: tuple[Side, ...] = get_args(Side)

_KEYS = ("name", "token", "sha256", "can", "sources", "notify")
_EXAMPLES = {"name": '"vision"', "can": '["read", "write"]', "sources": '["vision/*"]'}
_SHA256 = re.compile(r"(?:sha256:)?([0-9a-f]{64})(?:\s.*)?", re.I | re.S)  # sha256sum adds a file's name.
_PLACEHOLDER = re.compile(r"^(\$[A-Z_]+|\$\{.*\}|\$\(.*\)|\{\{.*\}\}|<.*>|%[A-Z_]+%)$|(\.\.\.|…)$")
_NO_GLOBS = {
    r"\*\s*,|\*\s+\S+/|\{[^}]*,[^}]*\}": 'it has several globs in one text. Write a list: ["a/*", "b/*"].',
    r"^!": "a glob cannot leave sources out. List those that the token may use.",
    r"./$": "no source ends in /. For all below it, add a *.",
}


class TokenTable(NamedTuple):
    name: str
    digests: frozenset[bytes]
    can: tuple[Side, ...]
    sources: tuple[str, ...]
    notify: tuple[str, ...]


def digests_of(token: str) -> frozenset[bytes]:
    """`sha256sum` of a token's file takes its line end in."""
    return frozenset(hashlib.sha256((token + end).encode()).digest() for end in ("", "\n", "\r\n"))


def token_tables(data: bytes, path: str) -> list[TokenTable]:
    document = parse_toml(data, path)
    given = document.get("token")
    if document.keys() - {"token"} or not (
        isinstance(given, list) and all(isinstance(t, dict) for t in given)
    ):
        raise ConfigError(
            f"{path} must have tables [[token]], with double brackets, and nothing else. "
            "Give each a name, a token, `can` and `sources`. For no tokens at all, write: token = []"
        )
    tables = [_table(table, f"{path}: [[token]] number {number}") for number, table in enumerate(given, 1)]
    owners: dict[bytes, str] = {}
    for table in tables:
        for owner in {owners.setdefault(digest, table.name) for digest in table.digests} - {table.name}:
            raise ConfigError(f"{path}: {owner!r} and {table.name!r} have the same token. Give each its own.")
    return tables


def _table(table: Mapping[str, object], where: str) -> TokenTable:
    def field(key: str, parser: Callable[[object], T]) -> T:
        if key in _EXAMPLES and table.get(key, []) == []:
            raise ConfigError(f"{where} has no `{key}`. Add it, as in {key} = {_EXAMPLES[key]}.")
        result: T = parse(parser, table[key], f"{where}: {key}")
        return result

    name = field("name", values.name)
    where += f" ({name[:80]!r})"
    if table.keys() & {"notify_on", "notify-on"}:
        raise ConfigError(f"{where} has `notify_on`, which is the same for all. Give the server --notify-on.")
    for key in table.keys() - set(_KEYS):
        shown = f" '{key}'" if re.fullmatch(r"[A-Za-z_-]{1,12}", key) else ""
        raise ConfigError(f"{where} has an unknown key{shown}. {suggestion(key, _KEYS)}")
    if ("token" in table) == ("sha256" in table):
        raise ConfigError(f"{where} needs either `token` or `sha256`. Give one of them.")
    digests = field("token", _token) if "token" in table else field("sha256", _sha256)
    notify = parse(_texts, table.get("notify", []), f"{where}: notify")
    return TokenTable(name, digests, field("can", _sides), field("sources", _sources), notify)


def _texts(value: object) -> tuple[str, ...]:
    items = values.as_list(value)
    texts = tuple(item.strip() for item in items if isinstance(item, str) and item.strip())
    if len(texts) < len(items):
        raise ConfigError("expected text that is not empty. Write it in quotes.")
    return texts


def _token(value: object) -> frozenset[bytes]:
    if not isinstance(value, str):
        raise ConfigError("expected one token, in quotes. Give a second token a table of its own.")
    if _PLACEHOLDER.search(value.strip()):
        raise ConfigError(
            "it is a variable or a placeholder, which anyone could guess. Put in the token itself."
        )
    return digests_of(checked_token(value.strip(), "it"))


def _sha256(value: object) -> frozenset[bytes]:
    if not (found := _SHA256.fullmatch(value.strip()) if isinstance(value, str) else None):
        raise ConfigError(
            "expected 64 hexadecimal digits. Give what `sha256sum` prints for the token's file."
        )
    return frozenset([bytes.fromhex(found[1])])


def _sides(value: object) -> tuple[Side, ...]:
    words = {word for text in _texts(value) for word in re.findall(r"[^\s,]+", text.lower())}
    if not words or not words.issubset(SIDES):
        raise ConfigError('expected "read", "write" or ["read", "write"].')
    return tuple(side for side in SIDES if side in words)


def _sources(value: object) -> tuple[str, ...]:
    globs = values.globs(list(_texts(value)))
    for pattern, cause in _NO_GLOBS.items():
        if any(re.search(pattern, glob) for glob in globs):
            raise ConfigError(cause)
    return globs
