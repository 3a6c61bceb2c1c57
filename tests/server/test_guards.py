"""Who may ask the server: tokens, Host and Origin."""

import pytest

from tbwatch.config.serving import ServeSettings
from tbwatch.config.settings import Address
from tests.support.api import Api
from tests.support.events import write

EMPTY = {"version": 1, "batches": []}
READ, WRITE = {"TBWATCH_READ_TOKEN": "r3ad"}, {"TBWATCH_WRITE_TOKEN": "wr1te"}


def statuses(api, token):
    client = Api(api.url, token)
    return client.ask("runs").status, client.post(EMPTY).status


@pytest.mark.slow
def test_each_token_opens_its_own_side_only_and_is_never_shown(serve):
    api = serve("--log-level=debug", variables=READ | WRITE)
    tokens = (None, "wrong", "r3ad", "wr1te", "r3adx", "é")
    assert [statuses(api, token) for token in tokens] == [
        (401, 401), (401, 401), (200, 401), (401, 200), (401, 401), (401, 401),
    ]  # fmt: skip
    assert "but its other one" in Api(api.url, "r3ad").post(EMPTY).json()["detail"]
    shown = api.request("GET", "/metrics").data.decode() + api.tbwatch.stop().stderr
    assert not any(token in shown for token in ("r3ad", "wr1te"))


@pytest.mark.slow
def test_refused_tokens_are_logged_with_peer_and_route_and_counted_in_few_lines(serve):
    api = serve(variables=READ | WRITE)
    guesser = Api(api.url, "hunter2")
    assert {guesser.post(EMPTY).status for _ in range(50)} == {401}
    first = api.tbwatch.until_logged("token_refused")
    assert (first["peer"], first["route"], first["count"]) == ("127.0.0.1", "/api/v1/ingest", 1)
    for number in range(2, 42):
        Api(api.url, "hunter2", source_address=(f"127.0.0.{number}", 0)).ask("runs", search="hunter2")
    lines = api.tbwatch.stop().logs("token_refused")
    assert (sum(line["count"] for line in lines), len(lines) < 25) == (90, True)
    assert "hunter2" not in api.tbwatch.stderr


@pytest.mark.slow
def test_every_route_of_the_api_needs_a_token(serve):
    api = serve(variables=READ | WRITE)
    paths = api.request("GET", "/openapi.json").json()["paths"]
    assert {api.request(method.upper(), path).status for path in paths for method in paths[path]} == {401}


@pytest.mark.slow
@pytest.mark.parametrize(("flags", "reading"), [((), 403), (("--no-auth",), 200)])
def test_beside_a_token_the_other_side_is_closed_unless_it_is_opened(serve, flags, reading):
    api = serve(*flags, variables=WRITE)
    assert (statuses(api, None), statuses(api, "wr1te")) == ((reading, 401), (reading, 200))
    assert ("side_closed" in api.tbwatch.problems()) == (not flags)


def test_off_loopback_it_needs_a_token_or_the_flag(monkeypatch):
    from tbwatch.server.run import keyring_of, token_guards  # Slow to import.

    def guards_of(settings, ip):
        return token_guards(settings, keyring_of(settings), ip)

    # Decided before anything is bound, so no test listens off loopback.
    for variable in READ | WRITE:
        monkeypatch.delenv(variable, raising=False)
    everywhere = Address("0.0.0.0", 9607)
    with pytest.raises(ValueError, match=r"needs a token.*--no-auth"):
        guards_of(ServeSettings(listen=everywhere), "0.0.0.0")
    guards = guards_of(ServeSettings(listen=everywhere, auth=False), "0.0.0.0")
    assert [guard.access for guard in guards] == ["open", "open"]
    monkeypatch.setenv("TBWATCH_READ_TOKEN", "r3ad")
    assert [guard.access for guard in guards_of(ServeSettings(), "::")] == ["token", "closed"]
    assert ServeSettings().listen == ("127.0.0.1", 9607)


@pytest.mark.slow
def test_host_and_origin_are_checked(serve):
    api = serve("--allow-host=Stats.example.com", "--allow-host=*.cluster.example")
    for headers, status in [
        ({"Host": "localhost:9607"}, 200),
        ({"Host": "[::1]:9607"}, 200),
        ({"Host": "STATS.example.com."}, 200),
        ({"Host": "a.b.cluster.example:80"}, 200),
        ({"Origin": api.url}, 200),
        ({"Origin": "https://stats.example.com"}, 200),
        ({"Host": "evil.example"}, 403),
        ({"Host": "127.0.0.1.evil.example"}, 403),
        ({"Host": "stats.example.com.evil.example"}, 403),
        ({"Host": "[::1"}, 403),
        ({"Origin": "http://evil.example"}, 403),
        ({"Origin": "http://a.cluster.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ]:
        replies = [api.ask("runs", headers), api.post(EMPTY, headers), api.request("GET", "/", headers)]
        assert [reply.status for reply in replies] == [status] * 3, headers
        assert not any("Access-Control-Allow-Origin" in reply.headers for reply in replies)
    assert "--allow-host" in api.ask("runs", {"Host": "other.example"}).json()["detail"]
    assert api.request("GET", "/readyz", {"Host": "other.example"}).status == 200


@pytest.mark.slow
def test_the_page_may_load_nothing_from_elsewhere_and_only_its_own_files_are_served(serve):
    api = serve()
    assert "default-src 'self'" in api.request("GET", "/").headers["Content-Security-Policy"]
    assert {api.request("GET", f"/page/{name}").status for name in ("..%2Fwire.py", "absent.js")} == {404}


@pytest.mark.slow
def test_the_watchers_config_file_can_hold_the_servers_settings(serve, run, logs, tmp_path):
    write(tmp_path / "token", "r3ad\r\n".encode("utf-16"))
    write(tmp_path / "both.toml", b'logdir = "logs"\n[serve]\ndb = "a.db"\nread-token-file = "token"\n')
    assert run("--once", "--config=both.toml").status == 0
    api = serve("--config=both.toml", variables={"TBWATCH_DB": "b.db"})
    assert (statuses(api, "r3ad"), statuses(api, None)) == ((200, 403), (401, 403))
    assert [(tmp_path / name).exists() for name in ("a.db", "b.db")] == [False, True]
