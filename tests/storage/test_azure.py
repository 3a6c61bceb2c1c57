"""What Azure has of its own: accounts, ways to sign in, kinds of blob, and directories."""

import base64
import json
import logging
import os
import socket
import ssl
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
import trustme
from azure.core.credentials import AccessToken
from azure.identity.aio import EnvironmentCredential as AsynchronousCredential
from azure.storage.blob import generate_container_sas
from hypothesis import given
from hypothesis import strategies as st

import tbwatch
from tbwatch.storage.clients import azure
from tbwatch.storage.clients.azure_account import find_account
from tbwatch.storage.clients.protocol import BucketObject, Page
from tbwatch.storage.location import resolve
from tbwatch.storage.sweep import Milestones, Stems
from tests.support.buckets import AZURE_KEY, KEY
from tests.support.buckets.proxy import refusing
from tests.support.buckets.servers import connection_string
from tests.support.buckets.web import Server
from tests.support.events import A, B, log, scalars
from tests.support.outputs import jsonl_rows
from tests.support.process import http_get
from tests.support.storages import opened

WRONG_KEY = base64.b64encode(b"hunter2, and wrong").decode()
STRING = "AZURE_STORAGE_CONNECTION_STRING"
PRINCIPAL = {"tenant_id": "tenant", "client_id": "client", "client_secret": "hunter2"}


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """Accounts have real host names, and identities real token services."""
    look_up = socket.getaddrinfo

    def guarded(host, *arguments, **keywords):
        if host != "127.0.0.1":
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return look_up(host, *arguments, **keywords)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def export(monkeypatch):
    def export(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    return export


@pytest.fixture
def container(make_bucket, monkeypatch):
    """On Azurite, with two points. No variable leads to it, and `place` has the options that do."""
    container = make_bucket("azurite")
    container.put(f"logs/{A}", log(1, 2))
    container.place = {"account_name": KEY, "account_host": f"{container.endpoint}/{KEY}"}
    container.client = container.server.service.get_container_client(container.name)
    monkeypatch.delenv(STRING)
    return container


def count(logdir, **options):
    return sum(map(len, tbwatch.read(logdir, storage_options=options)))


def sas(container, permission="rl", hours=1, key=AZURE_KEY):
    expiry = datetime.now(UTC) + timedelta(hours=hours)
    return generate_container_sas(KEY, container.name, key, permission=permission, expiry=expiry)


def paths(listing):
    assert listing.failures == {}
    return sorted(file.path for file in listing.files)


@pytest.mark.parametrize(
    ("name", "ending", "account", "prefix"),
    [
        ("az://box/logs", "/", "", "logs"),
        ("abfs://box", "/", "", ""),
        ("az://box@lab/a@b/why?", "", "lab", "a@b/why?"),
        ("az://box@lab/why?/x", "/?sv=1&sig=hunter2/x+%3D", "lab", "why?/x"),
        ("az://box", "?sig=hunter2", "", ""),
        ("abfss://box@lab.dfs.core.windows.net/box", "", "lab.dfs.core.windows.net", "box"),
        ("wasbs://box@lab.blob.core.windows.net/a", "", "lab.blob.core.windows.net", "a"),
        ("abfs://lab.dfs.core.windows.net/box/a/b", "", "lab.dfs.core.windows.net", "a/b"),
    ],
)
def test_a_url_keeps_its_spelling_and_loses_its_sas(name, ending, account, prefix):
    place = resolve(name + ending)
    assert (place.name, place.bucket, place.account, place.prefix) == (name, "box", account, prefix)
    assert "hunter2" not in repr(place)
    assert opened(name + ending, options={"account_name": "lab"}).locate("r/f") == f"{name}/r/f"


LAB = "https://lab.blob.core.windows.net"
LAB_KEY = {"AZURE_STORAGE_ACCOUNT_NAME": "lab", "AZURE_STORAGE_ACCOUNT_KEY": AZURE_KEY}
LAB_STRING = {STRING: f"DefaultEndpointsProtocol=https;AccountName=lab;AccountKey={AZURE_KEY}"}
BY_KEY = {"account_key": AZURE_KEY}


@pytest.mark.parametrize(
    ("url", "options", "variables", "endpoint", "login"),
    [
        ("az://c", {}, LAB_KEY, LAB, BY_KEY),
        ("az://c", {}, LAB_STRING | {"AZURE_STORAGE_ACCOUNT_NAME": "old"}, LAB, BY_KEY),
        ("az://c", {}, {"AZURE_STORAGE_ACCOUNT": "lab", "AZURE_STORAGE_KEY": f"{AZURE_KEY}\n"}, LAB, BY_KEY),
        ("az://c@lab", {}, {"AZURE_STORAGE_SAS_TOKEN": "sig=x"}, LAB, {"sas_token": "sig=x"}),
        ("az://c@lab", {}, {"AZURE_STORAGE_ANON": "true"}, LAB, {"anon": True}),
        ("az://c@lab", {"anon": False, "blocksize": 5, "sas_token": None}, {}, LAB, {}),
        ("az://c", {"anon": True}, LAB_KEY, LAB, {"anon": True}),
        ("az://c", {"credential": "?sig=x"}, LAB_STRING, LAB, {"sas_token": "?sig=x"}),
        ("az://c?sig=x", {"connection_string": LAB_STRING[STRING]}, {}, LAB, {"sas_token": "sig=x"}),
        ("az://c", {"connection_string": f"BlobEndpoint={LAB}/"}, {}, LAB, {"anon": True}),
        ("abfss://c@lab.dfs.core.windows.net", {}, LAB_STRING, LAB, BY_KEY),
        ("abfss://c@lab.dfs.core.chinacloudapi.cn", {}, {}, "https://lab.blob.core.chinacloudapi.cn", {}),
        ("az://c", {"account_host": "logs.example.com"}, LAB_KEY, "https://logs.example.com", BY_KEY),
        (
            "az://c@lab",
            {},
            {STRING: "BlobEndpoint=https://lab.z7.blob.storage.azure.net/;SharedAccessSignature=sig=x"},
            "https://lab.z7.blob.storage.azure.net",
            {"sas_token": "sig=x"},
        ),
        # One account's variables neither answer for another, nor are sent to it.
        ("az://c@other", {}, LAB_STRING, "https://other.blob.core.windows.net", {}),
        ("az://c", {"account_name": "other"}, LAB_KEY, "https://other.blob.core.windows.net", {}),
        ("az://c@lab", {}, {STRING: "BlobEndpoint=https://example.com;SharedAccessSignature=sig=x"}, LAB, {}),
        (
            "az://c@lab",
            {"tenant_id": "tenant", "client_id": "client"},
            {"AZURE_STORAGE_CLIENT_SECRET": "hunter2", "AZURE_STORAGE_ACCOUNT_NAME": "other"},
            LAB,
            PRINCIPAL,
        ),
    ],
)
def test_the_url_beats_the_options_and_those_the_variables(export, url, options, variables, endpoint, login):
    export(variables)
    account, _ = find_account(resolve(url, options))
    assert (account.endpoint, account.login) == (endpoint, login)


@pytest.mark.parametrize(
    ("url", "options", "cause"),
    [
        ("az://c", {"account_key": AZURE_KEY}, "no account is named"),
        ("az://c@other", {"connection_string": LAB_STRING[STRING]}, "names one account and storage_options"),
        ("az://c", {"connection_string": "hunter2"}, "connection_string is malformed"),
        ("az://c", {"account_name": "AccountKey=hunter2"}, "name or host is malformed"),
        ("az://c@lab", {"account_key": "hunter2"}, "not base64"),
        ("az://c", {"account_host": "example.com", **BY_KEY}, "needs the account's name"),
        ("az://c@lab", {"acount_key": "hunter2"}, "Did you mean 'account_key'"),
        ("az://c@lab/logs?sv=hunter2", {}, "put it in quotes"),
        ("az://c@lab", {"client_secret": "hunter2"}, "Give all three"),
        ("az://c@lab", {"credential": AsynchronousCredential()}, "without the .aio"),
        ("az://c", {"account_host": "http://127.0.0.1"}, "not sent over http://"),
        ("az://lab.blob.core.windows.net", {}, "container's name"),
        ("az:/c/logs?sig=hunter2", {}, "two slashes"),
        (f"{LAB}/c/logs?sig=hunter2", {}, "Write az://CONTAINER@ACCOUNT"),
    ],
)
def test_what_cannot_work_is_refused_without_its_secret(url, options, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        opened(url, options=options)
    assert "hunter2" not in str(caught.value)


def test_a_message_shows_a_containers_account_and_no_sas(run):
    assert "tbwatch: abfs://c@lab/logs: the SAS" in run("--once", "abfs://c@lab/logs?sv=1").stderr
    for url in ("abfs://c/logs?sig=hunter2", "abfs://c@lab/logs?sv=1&sig=hunter2"):
        refused = run(f"--settle={url}", "logs")
        assert (refused.status, "hunter2" in refused.stderr) == (2, False)


@pytest.mark.slow
def test_each_way_to_sign_in_works_and_says_why_it_does_not(container):
    def refusal(logdir=container.logs, **options):
        with pytest.raises(OSError, match=r"\(4\d\d ") as caught:
            count(logdir, **container.place, **options)
        return str(caught.value)

    by_sas = f"BlobEndpoint={container.endpoint}/{KEY};SharedAccessSignature={sas(container)}"
    assert count(container.logs, connection_string=by_sas) == 2
    for login in (BY_KEY, {"sas_token": sas(container)}, {"sas_token": f"?{sas(container)}"}):
        assert count(container.logs, **container.place, **login) == 2
    assert "Access was denied" in refusal(account_key=WRONG_KEY)
    assert "The SAS token expired on 20" in refusal(sas_token=sas(container, hours=-1))
    for permission in "rl":
        assert "may read and list" in refusal(sas_token=sas(container, permission))
    assert "The container does not exist" in refusal("az://absent", **BY_KEY)
    assert "No credentials were used" in refusal(anon=True)
    container.client.set_container_access_policy({}, public_access="container")
    assert count(container.logs, **container.place, anon=True) == 2


@pytest.mark.slow
def test_a_sas_in_a_url_is_used_and_kept_nowhere(container, daemon, tmp_path):
    (tmp_path / "c.toml").write_text(f'storage_options.account_host = "{container.endpoint}/{KEY}"')
    options = ("--config=c.toml", "--sink=jsonl:out", "--sink=sqlite:out.db", "--log-level=debug")
    tokens, shown = [sas(container, key=WRONG_KEY), sas(container, hours=2), sas(container)], ""
    for token, event in zip(tokens, ("source_failing", "source_failing", "file_seen"), strict=True):
        if token is tokens[1]:
            container.proxy.faults["list"] = lambda _, exchange: exchange.reply(
                403, f"<Error><Message>Bad: {exchange.query['sig']}</Message></Error>"
            )
        tbwatch = daemon(*options, f"{container.logs}?{token}")
        tbwatch.until_logged(event)
        shown += http_get(tbwatch.url("/metrics")) + tbwatch.stop().stderr
        container.proxy.heal()
    assert [(row["source"], row["step"]) for row in jsonl_rows(tmp_path / "out")] == [
        (container.logs, step) for step in (1, 2)
    ]
    written = shown.encode() + b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    signatures = {request.query["sig"] for request in container.proxy.requests}
    signatures |= {token.partition("sig=")[2] for token in tokens}
    assert ("Bad: ***" in shown, [each for each in signatures if each.encode() in written]) == (True, [])


@pytest.mark.slow
def test_two_accounts_with_one_name_for_a_container_are_two_sources(container, run, tmp_path):
    container.server.other.create_container(container.name).upload_blob(f"logs/{A}", log(7, 7))

    def watch(url):
        tables = (
            f'[[source]]\nlogdir = "{url.format(account)}"\n'
            f'storage_options.connection_string = "{connection_string(container.endpoint, account)}"\n'
            for account in (KEY, "other")
        )
        (tmp_path / "c.toml").write_text("".join(tables))
        return run("--once", "--config=c.toml", "--sink=jsonl:out")

    assert "is given twice" in watch(container.logs).stderr
    url = f"{container.top}@{{}}/logs"
    assert watch(url).status == 0
    rows = sorted((row["step"], row["source"]) for row in jsonl_rows(tmp_path / "out"))
    assert rows == [(1, url.format(KEY)), (2, url.format(KEY)), (7, url.format("other"))]


@pytest.mark.slow
def test_an_append_blob_is_followed_by_its_new_bytes(container, daemon, export, tmp_path):
    export(container.variables)
    blob, data = container.client.get_blob_client(f"logs/r/{B}"), log(3, 3) + scalars(4, 99)
    blob.create_append_blob()
    tbwatch = daemon("--sink=jsonl:out", f"{container.logs}/r")
    for start, end, points in ((0, len(log(3, 3)) + 9, 1), (len(log(3, 3)) + 9, len(data), 97)):
        blob.append_block(data[start:end])
        tbwatch.until(lambda: len(jsonl_rows(tmp_path / "out")) == points)  # noqa: B023
    assert [row["step"] for row in jsonl_rows(tmp_path / "out")] == list(range(3, 100))
    assert (container.proxy.count("read"), tbwatch.stop().status, tbwatch.problems()) == (2, 0, [])
    assert len(data) <= container.proxy.bytes_read < len(data) + 20


@pytest.mark.slow
def test_an_archived_blob_is_named_and_holds_up_no_other(container, run, export, tmp_path):
    export(container.variables)
    container.put(f"logs/old/{A}", log(9, 9))
    container.client.get_blob_client(f"logs/old/{A}").set_standard_blob_tier("Archive")
    ended = run("--once", "--sink=jsonl:out", container.logs)
    assert (ended.status, [row["step"] for row in jsonl_rows(tmp_path / "out")]) == (1, [1, 2])
    assert ["is archived" in line["message"] for line in ended.logs("source_failing")] == [True]


@pytest.mark.slow
def test_a_flat_listing_follows_its_markers_and_leaves_out_placeholders(
    container, export, monkeypatch, caplog
):
    export(container.variables)
    container.put_all({f"logs/{n}/tfevents/{A}": b"x" for n in range(3)})
    for n, flag in enumerate(("hdi_isfolder", "Hdi_isfolder", "is_directory")):
        container.client.upload_blob(f"logs/{n}/tfevents", b"", metadata={flag: "true"})
    monkeypatch.setattr(azure, "LONG_PAGE_SIZE", 2)
    with caplog.at_level(logging.DEBUG, "azure"):
        assert paths(opened(container.logs).list()) == [*(f"{n}/tfevents/{A}" for n in range(3)), A]
    assert (container.proxy.count("list"), caplog.records) == (4, [])


@pytest.mark.parametrize(
    ("status", "code", "cause"),
    [
        (403, "AuthorizationFailure", "firewall"),
        (403, "KeyBasedAuthenticationNotPermitted", "takes no keys"),
        (403, "AuthenticationFailed", "may have been rotated"),
        (404, "ResourceNotFound", "missing or private"),
        (404, "ContainerNotFound", "container does not exist"),
        (503, "ServerBusy", "throttling"),
    ],
)
def test_a_refused_read_is_no_missing_file(make_bucket, status, code, cause):
    lake = make_bucket("lake-fake")
    lake.proxy.faults["read"] = refusing(status, code)
    with pytest.raises(OSError, match=cause):
        opened(lake.logs).read(A, 0, 1)
    assert lake.proxy.count("read") == (3 if status == 503 else 1)  # The SDK adds no tries of its own.


@pytest.mark.parametrize(
    ("detail", "shown"),
    [
        ("Request date header too old: 'Fri, 01 Jan 2021'", "'Fri, 01 Jan 2021'). Set this machine's clock"),
        ("Signature did not match. String to sign used was rl\n2030", "Signature did not match). Check"),
        (
            f"The MAC signature '{'x' * 44}' differs. Server used following string to sign: 'GET",
            "signature differs)",
        ),
    ],
)
def test_a_failed_signature_is_told_by_its_detail(make_bucket, detail, shown):
    lake = make_bucket("lake-fake")
    body = f"<Error><AuthenticationErrorDetail>{detail}</AuthenticationErrorDetail></Error>"
    lake.proxy.faults["list"] = lambda _, exchange: exchange.reply(403, body)
    assert shown in str(opened(lake.logs).list().failures[""])


def test_an_account_that_does_not_exist_is_named():
    with pytest.raises(OSError, match=r"No host is named lab\.blob\.core\.windows\.net") as caught:
        count("az://c@lab/logs?sig=hunter2")
    assert "hunter2" not in str(caught.value)


def test_the_order_of_a_hierarchical_account_hides_no_run(make_bucket, monkeypatch):
    """There all of `r/` comes before `r-1/`."""
    lake, runs = make_bucket("lake-fake"), ["r-1", "r.\uffff", "r"]
    wanted = [f"{run}/{A}" for run in runs]
    lake.put_all({f"logs/{path}": b"x" for path in (*wanted, *(f"r/w/{n}" for n in range(600)))})
    monkeypatch.setattr(azure, "LONG_PAGE_SIZE", 200)
    for globs in ({}, {"include": tuple(runs)}, {"exclude": ("r/*",)}):
        storage = opened(lake.logs, **globs)
        assert paths(storage.list()) == paths(storage.poll(wanted)) == wanted


def test_live_runs_share_a_listing_unless_much_else_lies_between_them(make_bucket):
    def prefixes(*runs):
        lake.proxy.requests.clear()
        assert len(storage.poll([f"{run}/{A}" for run in runs]).files) == len(runs)
        return sorted(request.query["prefix"] for request in lake.proxy.requests)

    lake = make_bucket("lake-fake")
    lake.put_all({f"logs/{run}/{A}": b"x" for run in ("a1", "a2", "z")})
    lake.put_all({f"logs/z/weights/{n}": b"" for n in range(5100)})
    storage = opened(lake.logs)
    assert (len(storage.list().files), lake.proxy.count("list")) == (3, 2)
    assert prefixes("a1", "a2") == ["logs/a"]
    assert prefixes("a1", "a2", "z") == ["logs/a", "logs/z/events.out.tfevents"]
    storage = opened(lake.logs, include=("a1", "a2"))
    storage.list()
    assert len(prefixes("a1", "a2")) == 2  # What lies between them was not seen.


names = st.text("ab/", max_size=5)


@given(st.lists(names, max_size=30), st.sets(names, max_size=8))
def test_the_prefixes_of_a_poll_cover_each_stem_once(keys, wanted):
    milestones, stems = Milestones(), Stems(wanted)
    milestones.add(Page([BucketObject(key, 0, "", 0) for key in keys for _ in range(300)], ""))
    prefixes = list(milestones.prefixes(stems, Stems([""])))
    assert [sum(map(stem.startswith, prefixes)) for stem in stems.sorted] == [1] * len(stems.sorted)


class TokenService(Server):
    def __init__(self):
        self.asked = []
        super().__init__()

    def answer(self, exchange):
        self.asked.append(f"{exchange.path} {exchange.body.decode()}")
        token = {"access_token": "granted", "expires_in": 3600, "expires_on": int(time.time()) + 3600}
        exchange.reply(200, json.dumps(token), {"Content-Type": "application/json"})


@pytest.fixture
def secure(export, tmp_path):
    """Turns a server to HTTPS, and returns its URL."""
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca")
    export({"REQUESTS_CA_BUNDLE": tmp_path / "ca"})

    def secure(server):
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        return f"https://127.0.0.1:{server.port}"

    return secure


@pytest.fixture
def lake(make_bucket, secure, monkeypatch):
    """One that is reached by HTTPS, with no key."""
    lake = make_bucket("lake-fake")
    lake.put(f"logs/{A}", log(1, 2))
    lake.place = {"account_host": f"{secure(lake.proxy)}/{KEY}"}
    monkeypatch.delenv(STRING)
    return lake


def authorizations(lake):
    return {request.headers["authorization"] for request in lake.proxy.requests}


@pytest.mark.parametrize("kind", ["WorkloadIdentity", "ManagedIdentity"])
def test_an_identity_gets_one_token_for_all_requests(lake, secure, export, tmp_path, kind):
    (tmp_path / "federated").write_text("from the cluster")
    with closing(TokenService()) as service:
        url = secure(service)
        workload = {
            "AZURE_AUTHORITY_HOST": url,
            "AZURE_TENANT_ID": "tenant",
            "AZURE_FEDERATED_TOKEN_FILE": tmp_path / "federated",
        }
        managed = {"IDENTITY_ENDPOINT": url, "IDENTITY_HEADER": "from the host"}
        export({"AZURE_TOKEN_CREDENTIALS": f"{kind}Credential"})
        export(workload if kind == "WorkloadIdentity" else managed)
        assert count(lake.logs, **lake.place, client_id="watcher") == 2
    (asked,) = service.asked
    assert ("client_id=watcher" in asked, "storage.azure.com" in asked) == (True, True)
    assert authorizations(lake) == {"Bearer granted"}


def test_a_login_of_the_cli_is_found_once_it_is_there(lake, export, tmp_path):
    export({"AZURE_TOKEN_CREDENTIALS": "AzureCliCredential", "PATH": tmp_path})
    storage = opened(lake.logs, options=lake.place)
    assert "Azure CLI not found on path. Set AZURE_STORAGE_" in str(storage.list().failures[""])
    token = json.dumps({"accessToken": "granted", "expires_on": int(time.time()) + 3600})
    (tmp_path / "az").write_text(f"#!/bin/sh\necho '{token}'")
    (tmp_path / "az").chmod(0o755)
    assert (paths(storage.list()), authorizations(lake)) == ([A], {"Bearer granted"})
    lake.proxy.faults["list"] = refusing(403, "AuthorizationPermissionMismatch")
    assert "the role Storage Blob Data Reader" in str(storage.list().failures[""])


def test_a_service_principal_or_the_callers_own_credential_signs_in(lake, monkeypatch):
    class Principal:
        """The real one asks Microsoft about any authority."""

        def __init__(self, tenant_id, client_id, client_secret, **_):
            self.token = f"{tenant_id}.{client_id}.{client_secret}"

        def get_token(self, *_, **__):
            return AccessToken(self.token, int(time.time()) + 3600)

    monkeypatch.setattr(azure, "ClientSecretCredential", Principal)
    assert count(lake.logs, **lake.place, **PRINCIPAL) == 2
    assert count(lake.logs, **lake.place, credential=Principal("a", "b", "c")) == 2
    assert authorizations(lake) == {"Bearer tenant.client.hunter2", "Bearer a.b.c"}
