"""The tokens file changes under a running server."""

import hashlib

import pytest

from tests.support.api import Api
from tests.support.events import A, append, scalar, write
from tests.support.process import wait_until
from tests.support.teams import client_of, save_tokens, team

pytestmark = pytest.mark.slow


def test_a_rotation_loses_no_point_of_a_job_that_ends_meanwhile(serve, launch, logs, tmp_path):
    old, new = team("red", token="old"), team("red-2027", token="new", sources="red/*")
    api = serve("--tokens", tokens := save_tokens(tmp_path / "tokens.toml", old, team("all", sources="*")))
    everyone = client_of(api, "all")
    (token_file := tmp_path / "token").write_text("old\n")

    def start(name, variables):
        write(logs / name / A, scalar(0, "loss", 1))
        options = f"--name=red/{name}", f"--state={tmp_path / name}", f"--sink=stats:{api.url}"
        return launch(*options, "--listen=127.0.0.1:0", logs / name, variables=variables)

    def end(name, watcher):
        append(logs / name / A, scalar(1, "loss", 2))
        assert watcher.stop().status == 0
        assert [point["step"] for point in everyone.series(f"red/{name}", ".")] == [0, 1]

    early = start("early", {"TBWATCH_STATS_TOKEN": "old"})
    late = start("late", {"TBWATCH_STATS_TOKEN_FILE": str(token_file)})
    wait_until(lambda: len(everyone.listed("latest")) == 2)
    save_tokens(tokens, old, new, team("all", sources="*"))
    assert Api(api.url, "new").ask("runs").status == 200
    token_file.write_text("new\n")
    end("early", early)
    save_tokens(tokens, new, team("all", sources="*"))
    wait_until(lambda: Api(api.url, "old").ask("runs").status == 401)
    end("late", late)
    assert {line["name"] for line in api.tbwatch.logs("token_refused")} == {"red"}
    assert {line["name"] for line in api.tbwatch.logs("token_used")} == {"red", "red-2027", "all"}


def test_a_broken_file_keeps_the_old_tokens_and_is_reported(serve, tmp_path):
    api = serve("--tokens", tokens := save_tokens(tmp_path / "tokens.toml", team("red")))
    breaks = [
        lambda: tokens.write_text('[[token]]\nname = "blue"\ntoken = blue-s3cret\n'),
        lambda: save_tokens(tokens, team("blue", notify="s3cret")),
        lambda: tokens.write_text(""),
        tokens.unlink,
    ]
    for damage, cause in zip(
        breaks, ["line 3", "no scheme", "must have tables", "does not exist"], strict=True
    ):
        damage()
        assert [client_of(api, name).ask("runs").status for name in ("blue", "red")] == [401, 200]
        assert cause in api.tbwatch.logs("tokens_broken")[-1]["message"]
        assert api.tbwatch.metric("tbwatch_server_tokens_valid") == 0
    save_tokens(tokens, team("blue", token=None, sha256=hashlib.sha256(b"blue-s3cret\n").hexdigest()))
    assert [client_of(api, name).ask("runs").status for name in ("blue", "red")] == [200, 401]
    assert api.tbwatch.metric("tbwatch_server_tokens_valid") == 1
    assert "s3cret" not in api.tbwatch.stderr


def test_it_does_not_start_with_a_broken_file_or_with_no_auth(run, tmp_path):
    tokens = save_tokens(tmp_path / "tokens.toml", team("red", sources=None))
    shared = team("red", token=None, sha256=hashlib.sha256(b"shared\n").hexdigest())
    cases = {
        "has no `sources`": [tokens],
        "only one of them": [tokens, "--no-auth"],
        "a token of its own": [save_tokens(tmp_path / "narrowed.toml", shared)],
    }
    for cause, options in cases.items():
        server = run(
            "serve", "--listen=127.0.0.1:0", "--tokens", *options, variables={"TBWATCH_WRITE_TOKEN": "shared"}
        )
        assert (server.status, cause in server.stderr) == (2, True)
