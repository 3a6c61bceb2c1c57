"""A bucket that misbehaves loses nothing, holds up nothing, and is reported once."""

import gzip
import re

import pytest

import tbwatch
from tests.support.buckets import proxy as faults
from tests.support.buckets.proxy import only_where, refusing
from tests.support.events import A, B, append, log, scalar, write
from tests.support.outputs import jsonl_rows
from tests.support.storages import opened

DENIED = refusing(403, "AccessDenied")
FAULTS = {
    "denied": (DENIED, "Access was denied (403 AccessDenied: Said the server)"),
    "clock": (refusing(403, "RequestTimeTooSkewed"), "Set this machine's clock"),
    "slow-down": (refusing(503, "SlowDown"), "throttling requests (503 SlowDown"),
    "too-many": (refusing(429, "rateLimitExceeded"), "throttling requests (429"),
    "5xx": (refusing(500, "InternalError"), "has a fault (500 InternalError"),
    "cut-short": (faults.cutting_short, "No whole reply came"),
    "hung-up": (faults.hanging_up, "No whole reply came"),
    "hanging": (faults.hanging, "did not answer for 1s"),
}
FALSE_LISTINGS = {
    "halved": (faults.halving, ""),  # Each client's parser has its own word for it.
    "empty": (faults.emptying, "Check the endpoint"),
    "login-page": (faults.showing_a_login_page, "Check the endpoint"),
    "404": (refusing(404, "NoSuchKey"), "The bucket does not exist"),
}
FALSE_READS = {
    "login-page": (faults.showing_a_login_page, "something other than the object"),
    "empty": (faults.emptying, "something other than the object"),
    "halved": (faults.halving, "fewer bytes than its header says"),
    "404": (refusing(404, "NoSuchKey"), "No such file in the storage"),
}


@pytest.fixture
def impatient(tmp_path):
    (tmp_path / "impatient.toml").write_text("storage_options = { timeout = 1 }")
    return "--config=impatient.toml"


def steps(path, run="."):
    return [row["step"] for row in jsonl_rows(path) if row["run"] == run]


@pytest.mark.parametrize("fault", FAULTS | FALSE_LISTINGS)
@pytest.mark.slow
def test_a_listing_that_fails_names_the_cause_and_is_no_empty_directory(bucket, fault):
    bucket.put(f"logs/{A}", log(1, 2))
    storage = opened(bucket.logs, options={"timeout": 1 if fault == "hanging" else 30})
    bucket.proxy.faults["list"], cause = (FAULTS | FALSE_LISTINGS)[fault]
    for listing in (storage.list(), storage.poll([A])):
        assert (listing.files, list(listing.failures)) == ([], [""])
        assert cause in str(listing.failures[""])
    bucket.proxy.heal()
    assert [file.path for file in storage.list().files] == [A]


@pytest.mark.parametrize("fault", FAULTS | FALSE_READS)
def test_a_read_that_fails_names_the_cause_and_gives_no_point(bucket, fault):
    bucket.put(f"logs/{A}", log(1, 20))
    bucket.proxy.faults["read"], cause = (FAULTS | FALSE_READS)[fault]
    with pytest.raises(OSError, match=re.escape(cause)):
        next(tbwatch.read(bucket.logs, storage_options={"timeout": 1 if fault == "hanging" else 30}))


@pytest.mark.parametrize(
    ("server", "kind", "fault"),
    [
        ("minio", "list", "denied"),
        ("minio", "read", "slow-down"),
        ("minio", "read", "hanging"),
        ("gcs-fake", "list", "hanging"),
        ("gcs-fake", "read", "cut-short"),
        ("gcs-fake", "read", "404"),
        ("oss-fake", "list", "5xx"),
        ("oss-fake", "list", "empty"),
        ("oss-fake", "read", "denied"),
        ("oss-fake", "read", "halved"),
    ],
)
@pytest.mark.slow
def test_an_outage_is_logged_once_and_heals(
    make_bucket, daemon, logs, tmp_path, impatient, server, kind, fault
):
    bucket, out, runs = make_bucket(server), tmp_path / "out", [f"r{n}" for n in range(5)]
    bucket.put_all({f"logs/{run}/{A}": log(1, 2) for run in runs})
    write(logs / A, log(1, 1))
    tbwatch = daemon(impatient, "--sink=jsonl:out", "--sink=sqlite:out.db", bucket.logs, logs)
    tbwatch.until(lambda: tbwatch.metric("tbwatch_points_delivered_total") == 2 * 11)

    bucket.proxy.faults[kind], cause = (FAULTS | (FALSE_READS if kind == "read" else FALSE_LISTINGS))[fault]
    assert kind == "read" or tbwatch.until_logged("source_failing")
    bucket.put_all({f"logs/{run}/{A}": log(1, 4) for run in runs})
    assert cause in tbwatch.until_logged("source_failing")["message"]
    tries = bucket.proxy.count(kind)
    tbwatch.until(lambda: bucket.proxy.count(kind) > tries + 2)
    append(logs / A, scalar(2))
    tbwatch.until(lambda: steps(out) == [1, 2])
    assert tbwatch.metric("tbwatch_source_up", source=bucket.logs) == 0
    assert (len(jsonl_rows(out)), tbwatch.metric("tbwatch_files")) == (12, 6)

    bucket.proxy.heal()
    tbwatch.until(lambda: tbwatch.metric("tbwatch_points_delivered_total") == 2 * 22)
    assert tbwatch.metric("tbwatch_source_up", source=bucket.logs) == 1
    assert (tbwatch.stop().status, tbwatch.problems()) == (0, ["source_failing"])
    assert [line["path"] for line in tbwatch.logs("source_recovered")] == [
        tbwatch.logs("source_failing")[0]["path"]
    ]
    assert [steps(out, run) for run in runs] == [[1, 2, 3, 4]] * 5


@pytest.mark.parametrize("kind", ["list", "read"])
@pytest.mark.parametrize("fault", ["denied", "5xx", "hanging"])
@pytest.mark.slow
def test_once_delivers_the_rest_and_exits_1(make_bucket, run, logs, tmp_path, impatient, kind, fault):
    bucket = make_bucket("oss-fake")
    bucket.put_all({f"logs/r{n}/{A}": log(1, 1) for n in range(200)})
    write(logs / A, log(1, 1))
    bucket.proxy.faults[kind] = FAULTS[fault][0]
    arguments = ("--once", impatient, "--drain-timeout=1s", "--sink=jsonl:out", bucket.logs, logs)
    failed = run(*arguments)
    assert (failed.status, len(failed.logs("source_failing")), len(jsonl_rows(tmp_path / "out"))) == (1, 1, 1)
    bucket.proxy.heal()
    assert (run(*arguments).status, len(jsonl_rows(tmp_path / "out"))) == (0, 201)


@pytest.mark.parametrize("kind", ["list", "read"])
@pytest.mark.slow
def test_once_outlasts_throttling(make_bucket, launch, tmp_path, kind):
    bucket = make_bucket("gcs-fake")
    bucket.put_all({f"logs/r{n}/{A}": log(1, 1) for n in range(100)})
    bucket.proxy.faults[kind] = FAULTS["too-many"][0]
    tbwatch = launch("--once", "--sink=jsonl:out", bucket.logs)
    tbwatch.until_logged("source_failing")
    tries = bucket.proxy.count(kind)
    tbwatch.until(lambda: bucket.proxy.count(kind) > tries + 6)
    bucket.proxy.heal()
    assert (tbwatch.wait().status, len(jsonl_rows(tmp_path / "out"))) == (0, 100)


def test_an_odd_503_is_not_worth_a_word(bucket, run):
    bucket.put(f"logs/{A}", log(1, 2))
    every_other = only_where(lambda _: len(bucket.proxy.requests) % 2, FAULTS["slow-down"][0])
    bucket.proxy.faults = dict.fromkeys(("list", "read"), every_other)
    ended = run("--once", bucket.logs)
    assert (ended.status, ended.problems(), len(bucket.proxy.requests)) == (0, [], 4)


@pytest.mark.slow
def test_denied_objects_hold_up_no_others_and_are_not_hammered(make_bucket, daemon, tmp_path):
    bucket = make_bucket("oss-fake")
    bucket.put_all({f"logs/denied{n}/{A}": log(1, 1) for n in range(300)} | {f"logs/z/{A}": log(1, 1)})
    bucket.proxy.faults["read"] = only_where(lambda exchange: "denied" in exchange.route, DENIED)
    tbwatch = daemon("--sink=jsonl:out", "--interval=1h", "--rescan=1h", bucket.logs)
    tbwatch.until(lambda: steps(tmp_path / "out", "z") and bucket.proxy.count("read") > 604)
    assert bucket.proxy.count("read") < 700  # Twice each, and then in turns.
    bucket.proxy.heal()
    tbwatch.until(lambda: len(jsonl_rows(tmp_path / "out")) == 301)
    assert tbwatch.problems() == ["source_failing"]


@pytest.mark.slow
def test_once_reads_on_past_many_archived_objects(make_bucket, run, tmp_path):
    bucket = make_bucket("oss-fake")
    bucket.put_all(
        {
            f"logs/{age}{n}/{A}": log(1, 1)
            for age, count in (("archived", 200), ("new", 50))
            for n in range(count)
        }
    )
    archived = refusing(403, "InvalidObjectState")
    bucket.proxy.faults["read"] = only_where(lambda exchange: "archived" in exchange.route, archived)
    bucket.proxy.latency = 0.2
    ended = run("--once", "--sink=jsonl:out", bucket.logs)
    assert (ended.status, len(jsonl_rows(tmp_path / "out"))) == (1, 50)
    assert ["is archived" in line["message"] for line in ended.logs("source_failing")] == [True]


@pytest.mark.slow
def test_denied_objects_neither_delay_a_recovery_nor_hide_an_outage(make_bucket, daemon, tmp_path):
    bucket = make_bucket("oss-fake")
    bucket.put_all({f"logs/denied{n}/{A}": log(1, 1) for n in range(300)})
    bucket.proxy.faults["read"] = DENIED
    tbwatch = daemon("--sink=jsonl:out", "--interval=1h", "--rescan=500ms", bucket.logs)
    tbwatch.until(lambda: bucket.proxy.count("read") > 600)
    tries = iter(range(9))  # Three rounds of three.
    flaky = only_where(lambda _: next(tries, None) is not None, FAULTS["5xx"][0])
    bucket.proxy.faults["read"] = lambda proxy, exchange: (DENIED if "denied" in exchange.route else flaky)(
        proxy, exchange
    )
    bucket.put(f"logs/{A}", log(1, 1))
    tbwatch.until(lambda: steps(tmp_path / "out"))
    bucket.proxy.faults["list"] = DENIED
    tbwatch.until(lambda: f"Cannot list {bucket.logs}: Access was denied" in tbwatch.stderr)


@pytest.mark.slow
def test_a_failing_poll_brings_no_rescan(make_bucket, daemon):
    bucket = make_bucket("oss-fake")
    bucket.put(f"logs/r/{A}", log(1, 1))
    bucket.proxy.faults["list"] = only_where(lambda exchange: exchange.query["prefix"] != "logs/", DENIED)
    tbwatch = daemon("--rescan=1h", bucket.logs)
    tbwatch.until(lambda: bucket.proxy.count("list") > 60)
    bucket.proxy.heal()
    tbwatch.until_logged("source_recovered")
    assert [request.query.get("prefix") for request in bucket.proxy.requests].count("logs/") == 1
    assert tbwatch.problems() == ["source_failing"]


@pytest.mark.slow
def test_deleted_runs_cost_no_listing_each(make_bucket, daemon):
    bucket = make_bucket("oss-fake")
    bucket.put_all({f"logs/r{n}/{A}": log(1, 1) for n in range(20)})
    tbwatch = daemon("--rescan=1h", bucket.logs)
    tbwatch.until(lambda: tbwatch.metric("tbwatch_points_delivered_total") == 2 * 20)
    for n in range(1, 20):
        bucket.delete(f"logs/r{n}/{A}")
    tbwatch.until(lambda: tbwatch.metric("tbwatch_files") == 1)
    listings = bucket.proxy.count("list")
    tbwatch.until(lambda: bucket.proxy.count("list") > listings + 3)
    assert [r for r in bucket.proxy.requests if re.fullmatch(r"logs/r\d+/", r.query.get("prefix", ""))] == []


@pytest.mark.parametrize("kind", ["list", "read"])
@pytest.mark.slow
def test_a_drain_outlasts_throttling_that_begins_with_it(make_bucket, daemon, tmp_path, kind):
    bucket = make_bucket("oss-fake")
    bucket.put(f"logs/{A}", log(1, 1))
    tbwatch = daemon("--sink=jsonl:out", "--interval=1h", "--rescan=1h", bucket.logs)
    tbwatch.until(lambda: steps(tmp_path / "out"))
    bucket.put(f"logs/{A}", log(1, 2))
    tries = iter(range(12))
    bucket.proxy.faults[kind] = only_where(lambda _: next(tries, None) is not None, FAULTS["slow-down"][0])
    assert (tbwatch.stop().status, steps(tmp_path / "out")) == (0, [1, 2])


@pytest.mark.slow
def test_a_listing_that_fails_halfway_delivers_what_it_saw_and_buries_nothing(make_bucket, run, tmp_path):
    bucket = make_bucket("oss-fake")
    bucket.put_all(
        {f"logs/a/{A}": log(1, 1), f"logs/z/{A}": log(1, 1)} | {f"logs/m/{n}": b"" for n in range(1000)}
    )
    assert run("--once", "--sink=jsonl:out", "--forget-after=0", bucket.logs).status == 0
    bucket.put(f"logs/a/{A}", log(1, 2))
    bucket.proxy.faults["list"] = only_where(lambda exchange: "continuation-token" in exchange.query, DENIED)
    assert run("--once", "--sink=jsonl:out", "--forget-after=0", bucket.logs).status == 1
    assert steps(tmp_path / "out", "a") == [1, 2]
    bucket.proxy.heal()
    assert run("--once", "--sink=jsonl:out", bucket.logs).status == 0
    assert steps(tmp_path / "out", "z") == [1]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["list", "read"])
def test_a_hang_holds_up_neither_another_source_nor_sigterm(bucket, daemon, logs, tmp_path, kind):
    (tmp_path / "patient.toml").write_text("storage_options = { timeout = 3600 }")
    bucket.put(f"logs/r/{A}", log(1, 1))
    bucket.proxy.faults[kind] = faults.hanging
    tbwatch = daemon("--config=patient.toml", "--drain-timeout=2s", "--sink=jsonl:out", bucket.logs, logs)
    tbwatch.until(lambda: bucket.proxy.count(kind))
    write(logs / A, log(1, 1))
    tbwatch.until(lambda: steps(tmp_path / "out") == [1])
    append(logs / A, scalar(2))
    assert (tbwatch.stop().status, steps(tmp_path / "out")) == (1, [1, 2])
    assert tbwatch.problems() == ["scan_unfinished" if kind == "list" else "undelivered"]


@pytest.mark.parametrize("kind", ["list", "read"])
@pytest.mark.slow
def test_a_drain_does_not_wait_long_for_a_bucket_that_is_known_to_be_down(
    make_bucket, daemon, tmp_path, kind
):
    (tmp_path / "patient.toml").write_text("storage_options = { timeout = 3600 }")
    bucket = make_bucket("oss-fake")
    bucket.put(f"logs/{A}", log(1, 1))
    bucket.proxy.faults[kind] = FAULTS["5xx"][0]
    tbwatch = daemon("--config=patient.toml", "--drain-timeout=1h", bucket.logs)
    tbwatch.until_logged("source_failing")
    bucket.proxy.faults[kind] = faults.hanging
    assert tbwatch.stop().status == 1


def test_a_missing_bucket_is_an_error_until_it_is_made(bucket, daemon, run, tmp_path):
    logdir = f"{bucket.top}-new/logs"
    failed = run("--once", logdir)
    assert (failed.status, failed.problems()) == (1, ["source_failing"])
    word = "container" if bucket.scheme == "az" else "bucket"
    assert f"Cannot list {logdir}: The {word} does not exist" in failed.stderr
    tbwatch = daemon("--sink=jsonl:out", logdir)
    tbwatch.until_logged("source_failing")
    bucket.server.make_bucket(f"{bucket.name}-new")
    bucket.server.put(f"{bucket.name}-new", f"logs/{A}", log(1, 2))
    tbwatch.until(lambda: steps(tmp_path / "out") == [1, 2])


def test_once_on_a_missing_prefix_exits_1(bucket, run):
    bucket.put(f"logs-old/{A}", log(1, 1))
    failed = run("--once", bucket.logs)
    assert (failed.status, failed.problems()) == (1, ["source_failing"])
    assert f"{bucket.logs} does not exist" in failed.stderr


@pytest.mark.parametrize(
    ("successor", "expected", "problems", "status"),
    [
        pytest.param(None, [], ["file_gone"], 1, id="deleted"),
        pytest.param(log(7, 7, writer=1), [7], ["file_replaced"], 1, id="shorter"),
        pytest.param(log(7, 12, writer=1), [7, 8, 9, 10, 11, 12], ["file_replaced"], 0, id="same-size"),
        pytest.param(log(1, 9), [4, 5, 6], [], 0, id="grown"),
    ],
)
def test_an_object_changes_between_listing_and_reading(
    bucket, run, tmp_path, successor, expected, problems, status
):
    bucket.put_all({f"logs/{A}": log(1, 3), f"logs/r/{B}": log(1, 1)})
    run("--once", "--sink=jsonl:out", bucket.logs)
    bucket.put(f"logs/{A}", log(1, 6))

    def change_first(proxy, exchange):
        proxy.heal()
        bucket.put(f"logs/{A}", successor) if successor else bucket.delete(f"logs/{A}")
        proxy.forward(exchange)

    bucket.proxy.faults["read"] = change_first
    ended = run("--once", "--sink=jsonl:out", bucket.logs)
    assert (steps(tmp_path / "out"), ended.problems()) == ([1, 2, 3, *expected], problems)
    assert ended.status == status  # 1 where the sizes show that steps 4 to 6 were lost.


def test_a_server_that_ignores_range_costs_bytes_and_no_points(bucket, daemon, tmp_path):
    whole = {}
    bucket.proxy.faults["read"] = lambda proxy, exchange: exchange.reply(200, whole["now"])
    tbwatch = daemon("--sink=jsonl:out", "--wait-for-logdir=forever", bucket.top)
    for last in (2, 4, 6):
        whole["now"] = log(1, last)
        bucket.put(A, whole["now"])
        tbwatch.until(lambda: steps(tmp_path / "out") == list(range(1, last + 1)))  # noqa: B023
    assert (tbwatch.stop().status, tbwatch.problems()) == (0, ["range_ignored"])


def test_an_object_with_a_content_encoding_is_refused_and_not_read_in_part(bucket, run):
    bucket.put(f"logs/{A}", gzip.compress(log(1, 100)), headers={"Content-Encoding": "gzip"})
    failed = run("--once", bucket.logs)
    assert (failed.status, failed.logs("summary")[0]["delivered"]) == (1, {"sqlite": 0})
    assert "Upload it uncompressed" in failed.logs("source_failing")[0]["message"]


def test_a_symbolic_link_on_oss_is_not_passed_over_in_silence(make_bucket, run):
    bucket = make_bucket("oss-fake")
    bucket.put(f"logs/{A}", log(1, 1))
    bucket.put(f"logs/latest/{A}", b"target", headers={"x-oss-object-type": "Symlink"})
    assert run("--once", bucket.logs).problems() == ["link_skipped"]
