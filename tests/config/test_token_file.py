import hashlib
import re

import pytest

from tbwatch.config.token_file import token_tables
from tbwatch.errors import ConfigError
from tests.support.teams import as_toml, team

DIGEST = hashlib.sha256(b"red-s3cret").hexdigest()
OF_ITS_FILE = hashlib.sha256(b"red-s3cret\n").hexdigest()
CLEAN = "red", ("read", "write"), ("red/*",), ()


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"token": " red-s3cret\n", "sources": " red/* "},
        {"can": "Write, read"},
        {"token": None, "sha256": DIGEST.upper()},
        {"token": None, "sha256": f"{DIGEST}  red.token"},
        {"token": None, "sha256": f"sha256:{DIGEST}"},
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_type_and_save_it_reads_like_a_clean_one(fields, encoding):
    ((name, digests, *rest),) = token_tables(
        as_toml(team("red", **fields)).replace("\n", "\r\n").encode(encoding), "f"
    )
    assert ((name, *rest), bytes.fromhex(DIGEST) in digests) == (CLEAN, True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# None yet.", "must have tables [[token]]"),
        (as_toml(team("red")).replace("[[token]]", "[token]"), "double brackets"),
        (as_toml(team("red")).replace("[[token]]", "[[tokens]]"), "double brackets"),
        ("red-s3cret", "not valid TOML"),
        (as_toml(team("red"), team("blue") | {"name": ""}), "number 2: name"),
        (as_toml(team("red", sources=None)), "has no `sources`"),
        (as_toml(team("red", sources=[])), "has no `sources`"),
        (as_toml(team("red", sources=[""])), "not empty"),
        (as_toml(team("red", sources="red/*, blue/*")), "a list"),
        (as_toml(team("red", sources="red/* blue/*")), "a list"),
        (as_toml(team("red", sources="{red,blue}/*")), "a list"),
        (as_toml(team("red", sources=["*", "!blue/*"])), "cannot leave sources out"),
        (as_toml(team("red", sources="red/")), "add a *"),
        (as_toml(team("red", notify_on="failed")), "--notify-on"),
        *(
            (as_toml(team("red", token=each)), "placeholder")
            for each in ("${RED}", "$RED", "{{ t }}", "4f…", "...")
        ),
        (as_toml(team("red"), team("blue", token=None, sha256=OF_ITS_FILE)), "have the same token"),
        (as_toml(team("red", source="*")), "Did you mean 'sources'?"),
        (as_toml(team("red", **{"red-s3cret": 1})), "unknown key."),
        (as_toml(team("red", can=None)), "has no `can`"),
        (as_toml(team("red", can="red-s3cret")), 'expected "read", "write"'),
        (as_toml(team("red", token=None)), "either `token` or `sha256`"),
        (as_toml(team("red", sha256=DIGEST)), "either `token` or `sha256`"),
        (as_toml(team("red", token="Bearer red-s3cret")), "no spaces"),
        (as_toml(team("red", token=["red-s3cret"])), "a table of its own"),
        (as_toml(team("red", token=None, sha256="red-s3cret")), "64 hexadecimal digits"),
        (as_toml(team("red"), team("blue", token="red-s3cret")), "'red' and 'blue' have the same token"),
    ],
)
def test_a_mistake_is_named_and_no_token_is_quoted(text, cause):
    with pytest.raises(ConfigError, match=re.escape(cause)) as caught:
        token_tables(text.encode(), "f")
    assert "s3cret" not in str(caught.value)
