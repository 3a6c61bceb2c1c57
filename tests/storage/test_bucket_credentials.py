"""URLs, credentials and storage options, and that secrets stay secret."""

import json
import os
import shutil
import ssl

import pytest
import trustme

import tbwatch
from tbwatch.config.load import load_settings
from tbwatch.storage.clients.oss import connector
from tbwatch.storage.location import resolve
from tests.support.buckets import KEY, SECRET
from tests.support.buckets.fakes import REGION
from tests.support.events import A, log
from tests.support.outputs import jsonl_rows
from tests.support.process import http_get
from tests.support.prometheus import free_address
from tests.support.storages import opened

pytestmark = pytest.mark.no_fork  # What a cloud client reads or says on import counts here.

OSS_FIELDS = {"key": "ID", "secret": "hunter2", "endpoint": "oss-cn-beijing.aliyuncs.com"}


def count(logdir, **options):
    return sum(map(len, tbwatch.read(logdir, storage_options=options)))


@pytest.fixture
def unset(monkeypatch):
    def unset(*prefixes):
        for name in [name for name in os.environ if name.startswith(prefixes)]:
            monkeypatch.delenv(name)

    return unset


@pytest.mark.parametrize(
    ("url", "name", "options"),
    [
        ("GS://b/logs/", "gs://b/logs", {}),
        (" gcs://b/", "gs://b", {}),
        ("s3a://b/user@host/12:30", "s3://b/user@host/12:30", {}),
        ("s3://ID:hunter2@b/a@b", "s3://b/a@b", {"key": "ID", "secret": "hunter2"}),
        ("s3://ID:hun/ter+@2@b/logs", "s3://b/logs", {"key": "ID", "secret": "hun/ter+@2"}),
        ("s3://ID:123/hunter2@b/logs", "s3://b/logs", {"key": "ID", "secret": "123/hunter2"}),
        ("s3://ID:hun%2Fter2@b", "s3://b", {"key": "ID", "secret": "hun/ter2"}),
        ("oss://b?id=ID&key=hunter2&host=oss-cn-beijing.aliyuncs.com/a&b/", "oss://b/a&b", OSS_FIELDS),
        ("oss://b\x01id=ID\x02key=hunter2\x02host=oss-cn-beijing.aliyuncs.com/a", "oss://b/a", OSS_FIELDS),
        (r"oss://b\x01host=oss-cn-beijing.aliyuncs.com\x02id=ID\x02key=hunter2", "oss://b", OSS_FIELDS),
        ("sftp://me:hun/ter2@host:22/logs/", "sftp://host:22/logs", {}),
        ("sftp://me:/hunter2@host/logs", "sftp://host/logs", {}),
        ("webhdfs://host/a@b/logs?token=hunter2", "webhdfs://host/a@b/logs", {}),
        ("zip://logs::s3://ID:/hunter2@b/a.zip", "zip://logs::s3://b/a.zip", {}),
        (r"zip://::oss://b\x01id=ID\x02key=hunter2\x02host=h/a.zip", "zip://::oss://b/a.zip", {}),
        ("abfs://container@account/logs", "abfs://container@account/logs", {}),
        ("zip://logs::ftp://me:hunter2@host/a.zip", "zip://logs::ftp://host/a.zip", {}),
    ],
)
def test_a_url_has_one_name_with_no_secret(url, name, options):
    location = resolve(url)
    assert (location.name, location.options) == (name, options)
    assert "ter2" not in repr(location)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("gs://me:hunter2@b/logs", "seems to hold credentials"),
        ("s3://hunter2@b/logs", "seems to hold credentials"),
        ("s3://b/logs?X-Amz-Signature=hunter2", "seems to hold credentials"),
        ("oss://b/logs?id=ID&key=hunter2&host=h", "or write oss://bucket?id=ID&key=KEY&host=HOST/logs"),
        ("oss://b?id=ID&key=K&host=h&token=hunter2/logs", "seems to hold credentials"),
        ("oss://b?key=hunter2&host=h/logs", "Give both"),
        ("oss://b?id=ID&key=hunter2/logs", "Set OSS_REGION"),
        ("oss://b?id=ID&key=hunter2&host=127.0.0.1:1/logs", "the endpoint names none. Set OSS_REGION"),
        ("s3://ID:hunter2/logs", "bucket's name"),
        ("s3://", "bucket's name"),
        ("s3:/ID:hunter2@b/logs", "two slashes"),
        ("simplecache::s3://ID:hunter2@b/logs", "Remove 'simplecache::'"),
        ("sftp://me:hunter2@127.0.0.1/logs", "needs paramiko"),
        ("ftp://me:12/hunter2@127.0.0.1/logs", "a / in its password or an @ in its path"),
        ("s3//ID:hunter2@b/logs", "a colon and two slashes"),
        ("http://127.0.0.1/logs?token=hunter2", "cannot have a query"),
        ("az://container/logs?sig=hunter2", "no account is named"),
        ("az://account:hunter2@container/logs", "container's name"),
        ("az://container/logs&sig=hunter2", "or write az://CONTAINER@ACCOUNT/logs?SAS"),
    ],
)
def test_a_url_that_cannot_work_is_refused_without_its_secret(run, url, cause):
    refused = run("--once", url)
    assert (refused.status, cause in refused.stderr, "hunter2" in refused.stderr) == (2, True, False), (
        refused.stderr
    )


@pytest.mark.parametrize(
    ("scheme", "extra", "package"),
    [("s3", "s3", "s3fs"), ("oss", "oss", "alibabacloud_oss_v2"), ("az", "azure", "azure")],
)
def test_a_missing_extra_is_named(run, tmp_path, scheme, extra, package):
    (tmp_path / "plugins" / f"{package}.py").write_text(f"raise ModuleNotFoundError('No module {package}')")
    nowhere = dict.fromkeys(("AWS_ENDPOINT_URL", "OSS_ENDPOINT"), f"http://{free_address()}")  # If it loads.
    refused = run("--once", f"{scheme}://bucket/logs", variables=nowhere)
    assert (refused.status, f"extra '{extra}'" in refused.stderr) == (2, True)


def test_a_local_source_loads_no_cloud_client(run, logs):
    imports = run("--once", logs, variables={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "tbwatch.storage.local" in imports
    assert [name for name in ("fsspec", "gcsfs", "aiohttp", "botocore", "azure.") if name in imports] == []


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ('logdir = "s3://b"\nstorage_options.secrit = "hunter2"', "Did you mean 'secret'?"),
        ('logdir = "s3://b"\nstorage_options.secret = "hunter2"', "Give both"),
        ('logdir = "s3://b"\nstorage_options.anon = "hunter2"', "anon must be true or false"),
        ('logdir = "gs://b"\nstorage_options.timeout = "hunter2"', "number of seconds"),
        ('logdir = "gs://b"\nstorage_options = "hunter2"', "is a table"),
        ('logdir = "oss://b"\nstorage_options.endpoint = "me:hunter2@host"', "no host name"),
        (
            'logdir = "oss://b"\nstorage_options = { endpoint = "127.0.0.1", signature_version = "hunter2" }',
            '"v4" or',
        ),
        ('logdir = "logs"\nstorage_options.secret = "hunter2"', "are for URLs"),
    ],
)
@pytest.mark.slow
def test_a_wrong_storage_option_is_refused_without_its_value(run, tmp_path, table, cause):
    (tmp_path / "c.toml").write_text(f"[[source]]\n{table}")
    refused = run("--once", "--config=c.toml")
    assert (refused.status, cause in refused.stderr, "hunter2" in refused.stderr) == (2, True, False), (
        refused.stderr
    )


def test_a_url_is_looked_at_less_often_than_a_disk_unless_told():
    def pace(**flags):
        sources = load_settings({"logdir": ["logs", "gs://b/logs"], **flags}, {}).sources
        return [(source.interval, source.rescan) for source in sources]

    assert (pace(), pace(interval="1s")) == ([(0.2, 30), (10, 120)], [(1, 30), (1, 120)])


@pytest.mark.parametrize(
    ("server", "form"),
    [
        ("minio", "s3://{key}:{secret}@{bucket}/logs"),
        ("oss-fake", "oss://{bucket}?id={key}&key={secret}&host={endpoint}/logs"),
        ("oss-fake", "oss://{bucket}\x01id={key}\x02key={secret}\x02host={endpoint}/logs/"),
    ],
)
@pytest.mark.slow
def test_a_key_in_a_url_is_used_and_kept_nowhere(make_bucket, daemon, run, unset, tmp_path, server, form):
    bucket = make_bucket(server)
    bucket.put(f"logs/{A}", log(1, 2) + b"some damage.")
    options = (
        "--sink=jsonl:out",
        "--sink=sqlite:out.db",
        "--sink=prometheus",
        "--log-level=debug",
        "--settle=0",
    )
    assert run("--once", *options, bucket.logs).status == 3
    bucket.put(f"logs/r/{A}", log(3, 3))
    unset("OSS_ACCESS", "OSS_ENDPOINT", "AWS_ACCESS", "AWS_SECRET")
    shown = ""
    for secret, event in (("wrong-secret", "source_failing"), (SECRET, "file_seen")):
        url = form.format(key=KEY, secret=secret, bucket=bucket.name, endpoint=bucket.endpoint)
        tbwatch = daemon(*options, url)
        tbwatch.until_logged(event)
        shown += http_get(tbwatch.url("/metrics")) + tbwatch.stop().stderr
    assert "Access was denied (403 SignatureDoesNotMatch" in shown
    # Three ways to give a key, and one source: nothing was sent twice.
    assert [(row["source"], row["step"]) for row in jsonl_rows(tmp_path / "out")] == [
        (bucket.logs, step) for step in (1, 2, 3)
    ]
    written = shown.encode() + b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert [secret for secret in (SECRET, "wrong-secret") if secret.encode() in written] == []


def test_a_secret_that_a_server_quotes_is_not_logged(make_bucket):
    bucket = make_bucket("oss-fake")
    bucket.proxy.faults["list"] = lambda _, exchange: exchange.reply(
        403, f"<Error><Code>Denied</Code><Message>Bad: {SECRET}</Message></Error>"
    )
    with pytest.raises(OSError, match=r"Bad: \*\*\*") as caught:
        count(bucket.logs)
    assert caught.value.__context__ is None


@pytest.mark.slow
def test_each_source_has_its_own_storage_options(make_bucket, run, unset, tmp_path):
    buckets = s3, gs, oss = [make_bucket(server) for server in ("minio", "gcs-emulator", "oss-fake")]
    for bucket in buckets:
        bucket.put(f"logs/{A}", log(1, 1))
    unset("OSS_", "AWS_ACCESS", "AWS_SECRET", "AWS_ENDPOINT", "STORAGE_EMULATOR")
    (tmp_path / "c.toml").write_text(f"""
        storage_options = {{ key = "{KEY}", secret = "{SECRET}", endpoint-url = "{s3.endpoint}" }}
        source = [
            {{ logdir = "{s3.logs}" }},
            {{ logdir = "{gs.logs}", storage_options = {{ token = "anon", endpoint_url = "{gs.endpoint}" }} }},
            {{ logdir = "{oss.logs}", storage_options.key = "STS.{KEY}", storage_options.secret = "{SECRET}", storage_options.token = "session-token", storage_options.endpoint = "{oss.endpoint}", storage_options.region = "{REGION}" }},
        ]""")  # noqa: E501
    assert run("--once", "--config=c.toml", "--sink=jsonl:out").status == 0
    assert {row["source"] for row in jsonl_rows(tmp_path / "out")} == {bucket.logs for bucket in buckets}


@pytest.mark.slow
def test_s3_finds_a_key_that_comes_late_or_is_rotated(make_bucket, daemon, unset, tmp_path):
    bucket = make_bucket("minio")
    bucket.put(f"logs/{A}", log(1, 1))
    unset("AWS_ACCESS", "AWS_SECRET")
    keys = tmp_path / "credentials"
    tbwatch = daemon("--sink=jsonl:out", bucket.logs, variables={"AWS_SHARED_CREDENTIALS_FILE": str(keys)})
    for secret, cause in (("old-secret", "No credentials were found"), (SECRET, "SignatureDoesNotMatch")):
        tbwatch.until(lambda: cause in tbwatch.stderr)  # noqa: B023
        (tmp_path / "new").write_text(f"[default]\naws_access_key_id={KEY}\naws_secret_access_key={secret}\n")
        (tmp_path / "new").rename(keys)
    tbwatch.until(lambda: jsonl_rows(tmp_path / "out"))
    assert (tbwatch.stop().status, tbwatch.problems()) == (0, ["source_failing"] * 2)


@pytest.fixture
def private_gcs(make_bucket, unset, tmp_path):
    """A bucket that needs a token, and the file of a service account's key that gets one."""
    bucket = make_bucket("gcs-fake")
    bucket.put(f"logs/{A}", log(1, 2))
    bucket.server.private.add(bucket.name)
    unset("STORAGE_EMULATOR")
    return bucket, bucket.write_service_account_key(tmp_path / "key.json")


def test_gcs_takes_a_key_from_the_variable_or_the_options(private_gcs, monkeypatch):
    bucket, key = private_gcs
    assert count(bucket.logs, endpoint_url=bucket.endpoint, token=key, requester_pays="payer") == 2
    assert {request.query.get("userProject") for request in bucket.proxy.requests[1:]} == {"payer"}
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", key)
    assert count(bucket.logs, endpoint_url=bucket.endpoint, project="another-project") == 2


def test_gcs_says_when_it_has_no_key_or_a_broken_one(private_gcs, monkeypatch):
    bucket, key = private_gcs
    storage = opened(bucket.logs, options={"endpoint_url": bucket.endpoint})
    assert "No credentials were used" in str(storage.list().failures[""])
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", f"{key}.new")
    assert "key.json.new was not found" in str(storage.list().failures[""])
    shutil.copy(key, f"{key}.new")
    bucket.proxy.faults["POST"] = lambda _, exchange: exchange.reply(400, '{"error": "invalid_grant"}')
    assert "Cannot get an access token: invalid_grant" in str(storage.list().failures[""])
    bucket.proxy.heal()
    assert len(storage.list().files) == 1
    with pytest.raises(OSError, match=r"key file .* does not exist"):
        count(bucket.logs, endpoint_url=bucket.endpoint, token="absent.json")


def test_gcs_presents_the_client_certificate_that_is_set_up(make_bucket, monkeypatch, tmp_path):
    bucket, authority = make_bucket("gcs-fake"), trustme.CA()
    bucket.put(f"logs/{A}", log(1, 2))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.verify_mode = ssl.CERT_REQUIRED
    authority.configure_trust(tls)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    bucket.proxy.socket = tls.wrap_socket(bucket.proxy.socket, server_side=True)

    client = authority.issue_cert("watcher.example.com")
    client.cert_chain_pems[0].write_to_path(tmp_path / "cert")
    client.private_key_pem.write_to_path(tmp_path / "key")
    authority.cert_pem.write_to_path(tmp_path / "ca")
    workload = {"cert_path": str(tmp_path / "cert"), "key_path": str(tmp_path / "key")}
    (tmp_path / "config").write_text(json.dumps({"cert_configs": {"workload": workload}}))
    monkeypatch.setenv("GOOGLE_API_CERTIFICATE_CONFIG", str(tmp_path / "config"))
    monkeypatch.setenv("GOOGLE_API_USE_CLIENT_CERTIFICATE", "true")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca"))
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", bucket.endpoint.replace("http:", "https:"))
    assert count(bucket.logs) == 2


def test_the_emulator_variable_means_no_look_up_of_credentials(private_gcs, monkeypatch):
    bucket, key = private_gcs
    bucket.server.private.remove(bucket.name)
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", key)
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", bucket.endpoint.removeprefix("http://"))
    assert count(bucket.logs) == 2
    assert [(r.kind, r.headers.get("authorization")) for r in bucket.proxy.requests] == [
        ("list", None),
        ("read", None),
    ]


def test_oss_takes_a_session_token_and_says_when_it_has_no_key(make_bucket, monkeypatch, unset):
    bucket = make_bucket("oss-fake")
    bucket.put(f"logs/{A}", log(1, 2))
    monkeypatch.setenv("OSS_ACCESS_KEY_ID", f"STS.{KEY}")
    monkeypatch.setenv("OSS_SESSION_TOKEN", "session-token\n")  # As from a file that `echo` wrote.
    assert count(bucket.logs) == count(bucket.logs, key=KEY, secret=SECRET) == 2
    unset("OSS_ACCESS")
    with pytest.raises(OSError, match="No credentials were used"):
        count(bucket.logs)


@pytest.mark.parametrize(
    ("endpoint", "region"),
    [
        ("oss-cn-hangzhou.aliyuncs.com", "cn-hangzhou"),
        ("https://oss-ap-southeast-1-internal.aliyuncs.com/", "ap-southeast-1"),
        ("cn-beijing.oss.aliyuncs.com", "cn-beijing"),
        ("oss-cn-shanghai-finance-1-pub-internal.aliyuncs.com", "cn-shanghai-finance-1"),
        ("oss-accelerate.aliyuncs.com", "from-variable"),
        ("oss-cn-szfinance.aliyuncs.com", "from-variable"),
        ("cn-shanghai-finance.oss.aliyuncs.com", "from-variable"),
    ],
)
def test_oss_signs_for_the_region_of_its_endpoint(monkeypatch, endpoint, region):
    monkeypatch.setenv("OSS_REGION", "from-variable")
    assert (
        connector(resolve("oss://b", {"endpoint": endpoint}), writes=False).connect.keywords["region"]
        == region
    )


def test_oss_signs_with_version_4_unless_told(make_bucket, unset):
    def signatures(**options):
        bucket.proxy.requests.clear()
        assert count(bucket.logs, key=f"STS.{KEY}", secret=SECRET, token="session-token", **options) == 2
        return {request.headers["authorization"].split()[0] for request in bucket.proxy.requests}

    bucket = make_bucket("oss-fake")
    bucket.put(f"logs/{A}", log(1, 2))
    assert signatures() == {"OSS4-HMAC-SHA256"}
    unset("OSS_REGION")
    assert signatures(signature_version="v1") == {"OSS"}
    with pytest.raises(ValueError, match="Set OSS_REGION"):
        signatures()
    with pytest.raises(OSError, match="No credentials were used"):  # Nothing to sign, so no region.
        count(bucket.logs, anon=True)


@pytest.mark.slow
def test_s3_tells_a_requester_pays_bucket_that_it_pays(make_bucket):
    bucket = make_bucket("minio")
    bucket.put(f"logs/{A}", log(1, 2))
    assert count(bucket.logs, requester_pays=True) == 2
    assert {request.headers.get("x-amz-request-payer") for request in bucket.proxy.requests} == {"requester"}
