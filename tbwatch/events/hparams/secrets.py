"""Which hyperparameters are secrets.

`common/secrets.py` may blank anything with "key" or "token" in its name. Here those are everyday words.
"""

import re
from functools import lru_cache

BLANK = "***"

# These look at a name in small letters, with `_` between its words.
_SECRET = re.compile(
    r"pass(word|wd|phrase|code|key)|secrets?(?![a-z])|credential|authorization|connection_?string|webhook"
    r"|(?<![a-z])(pwd|creds|cookies?|o?auth|auth_headers?|jwt|bearer|(github|gitlab|gh)_pat"
    r"|(admin|db|e?mail|ftp|mongo|mysql|pg|postgres|proxy|redis|root|smtp|ssh|user)_(pass|pw))$"
    r"|(api|access|account|app|auth|client|encryption|license|master|private|sas|secret|service|signing|ssh"
    r"|subscription|anthropic|aws|azure|clearml|comet|gemini|hf|kaggle|neptune|openai|roboflow|wandb)"
    r"_?keys?(?![a-z])"
    r"|(api|access|auth|bearer|bot|github|hf|hub|huggingface|refresh|sas|session|slack)_?token(?![a-z])"
)
_TOKEN = re.compile(r"token$|(?<![a-z])(token_(hf|str|string|value)|(api|access|auth|hf|hub)_tokens)$")
_ABOUT_A_SECRET = re.compile(
    r"_(bits|dim|dir|env|file|len|length|loss|name|path|scale|size|type|var|weight)$"
)
_TOKEN_OF_A_VOCABULARY = re.compile(
    r"(?<![a-z])(audio|blank|bo[a-z]|class|cls|context|delimiter|end|eo[a-z]|first|ignore|image|img"
    r"|initializer|instance|lang|language|last|mask|media|middle|modifier|next|oov|pad|padding|patch|per"
    r"|placeholder|pool|pooling|prefix|prompt|query|sep|separator|sil|silence|sos|space|special|start|stop"
    r"|suffix|target|text|think|unk|unknown|video|vision)_?token$"
)
_SPECIAL_TOKEN = re.compile(r"<[|/]?[^\W\d]{1,24}\d{0,3}\|?>|\[[A-Z_/]{1,16}\]")  # `<|im_end|>`, `[CLS]`.
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z0-9])|[\W_]+")
_RANDOM = re.compile(
    r"""['"]?([\w+/-]{0,20}?(?=[A-Za-z]{0,19}[0-9])[A-Za-z0-9]{20}|[0-9a-f]{8}(-[0-9a-f]{4}){4})"""
)

_IN_URL_OR_BY_SHAPE = re.compile(
    # Before the `@` of these four, Azure has a container and no login.
    r"(?<=://)(?!((?<=abfs://)|(?<=abfss://)|(?<=wasb://)|(?<=wasbs://))[a-z0-9-]+@\w+\.)"
    r"([^/\s'\"]+|[^/\s:]+:(?!\d+/)[^\s@]{1,200})(?=@)"
    r"|((?<=hooks\.slack\.com/)|(?<=/api/webhooks/))[\w/-]+|(?<=api\.telegram\.org/bot)[\w:-]+"
    r"|(?<=\bBearer )[\w.~+/=-]{8,}"
    r"|\b(hf_|gh[opsu]_|gsk_)[A-Za-z0-9]{30,}|\b(sk-|xox[abp]-|glpat-|github_pat_|wandb_v1_|AIza)[\w-]{30,}"
    r"|\bA[KS]IA[A-Z0-9]{16}\b|(?<![\w-])eyJ[\w-]{10,}+\.eyJ[\w.-]+"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[^-]*"
)
_IN_QUERY = re.compile(
    r"([?&][\w-]{0,40}(?:sig|signature|token|key|keyid|credential|auth|code|password|secret)=)[^\s&#'\"]+",
    re.I,
)
# A name, up to where its value starts: `a=`, `"a": `, `--a `, `'--a', `, `('a', `, `'a', 'value': `.
_NAMED = re.compile(
    r"""(?<![\w.-])(?P<name>(?P<flag>(?=--))?(?P<pair>(?<=\(['"]))?[\w.-]{3,100}+)
    (?: \\{0,7}['"]?[ \t]*+[:=][ \t]*
      | ['"],\s*['"]value['"]:\s*
      | (?(flag) (?:[ \t]++|['"],\s*+)(?!['"]?--) | (?(pair) ['"],\s* | (?!) ) ) )""",
    re.X,
)
# Before Python 3.11.5, `(?:…)*+` keeps what its failed last turn has read, unless the group ends in `|(?!)`.
_VALUE = re.compile(
    r"""(?P<quote>\\{0,7}['"])(?P<quoted>(?:(?!(?P=quote))\\?.|(?!))*+)"""
    r"""|(?i:(?:Bearer|Basic|Token)\ )?[^\s'"]+""",
    re.S,
)
_BRACKET_OR_STRING = re.compile(r"""[][(){}]|'(?:[^'\\]|\\.|(?!))*+'?|"(?:[^"\\]|\\.|(?!))*+"?""", re.S)
_WORTH_A_LOOK = re.compile(r"[:=]|--|, |Bearer |A[KS]IA|eyJ|[\w-]{33}")
_NOTHING = {"None": None, "null": None, "True": True, "true": True, "False": False, "false": False}


def is_secret(key: str, value: object) -> bool:
    """That there is no secret, as in `hub_token=None` or `use_auth_token=True`, is none."""
    if value is None or isinstance(value, bool) or value == "":
        return False
    kind = _kind(key)
    if kind == "secret":
        return value not in (0, 1)  # PyTorch's booleans.
    if kind == "token":
        return not (isinstance(value, int | float) or _SPECIAL_TOKEN.fullmatch(str(value)))
    return kind == "key" and isinstance(value, str) and bool(_RANDOM.match(value))


@lru_cache(maxsize=2048)
def _kind(key: str) -> str | None:
    """Whether the key or one above it names a "secret", or else some unknown "token" or "key"."""
    kind, name = None, ""
    for part in key.split("/"):
        above, name = name, _WORD_BREAK.sub("_", part).lower().rstrip("_0123456789")
        if _SECRET.search(f"{above}_key" if name == "key" else name) and not _ABOUT_A_SECRET.search(name):
            return "secret"
        if _TOKEN.search(name) and not _TOKEN_OF_A_VOCABULARY.search(name):
            kind = "token"
    return kind or ("key" if f"_{name}".endswith("_key") else None)


def without_secrets(text: str) -> str:
    """For text that may spell a URL, a dict, a call or a command line."""
    if not _WORTH_A_LOOK.search(text):
        return text
    text = _IN_QUERY.sub(rf"\1{BLANK}", _IN_URL_OR_BY_SHAPE.sub(BLANK, text))
    parts, kept, at = list[str](), 0, 0
    while named := _NAMED.search(text, at):
        at = named.end()
        kind = _kind(named["name"])
        if not kind or text.startswith(f"{BLANK}&", at) or (kind == "key" and not _RANDOM.match(text, at)):
            continue
        start, end = _value_at(text, at)
        if kind == "key" or is_secret(named["name"], _typed(text[start:end])):
            parts += text[kept:start], BLANK
            kept = at = end
    return "".join(parts) + text[kept:]


def _value_at(text: str, at: int) -> tuple[int, int]:
    """Where it starts and ends, without its quotes."""
    if text.startswith(("[", "(", "{"), at):
        depth = 0
        for mark in _BRACKET_OR_STRING.finditer(text, at):
            depth += (mark[0] in "[({") - (mark[0] in "])}")
            if not depth:
                return at, mark.end()
        return at, len(text)
    if not (value := _VALUE.match(text, at)):
        return at, at
    return value.span("quoted") if value["quote"] else (at, at + len(value[0].rstrip(",;)]}\\")))


def _typed(text: str) -> object:
    return int(text) if text.isdecimal() and len(text) < 10 else _NOTHING.get(text, text)
