"""Files for `serve --tokens`."""

import json
import os

from tests.support.api import Api


def team(name, **fields):
    """It reads and writes the sources below its name, with the token NAME-s3cret."""
    usual = {"name": name, "token": f"{name}-s3cret", "can": ["read", "write"], "sources": [f"{name}/*"]}
    return {key: value for key, value in (usual | fields).items() if value is not None}


def as_toml(*tables):
    lines = (
        ["[[token]]", *(f"{key} = {json.dumps(value)}" for key, value in each.items())] for each in tables
    )
    return "".join("\n".join(own) + "\n\n" for own in lines)


def save_tokens(path, *tables):
    (draft := path.with_suffix(".draft")).write_text(as_toml(*tables))
    os.replace(draft, path)
    return path


def client_of(api, name):
    return Api(api.url, f"{name}-s3cret")
