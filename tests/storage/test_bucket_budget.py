"""What a bucket is asked, as its server sees it."""

import math
import threading

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import tbwatch
from tbwatch.scan.schedule import Schedule
from tbwatch.storage.clients.protocol import BucketObject, Page
from tbwatch.storage.sweep import Milestones, Stems, sweep
from tests.support.events import A, B, header, log, record, scalar, scalars
from tests.support.outputs import jsonl_rows, sqlite_rows
from tests.support.process import TIMEOUT
from tests.support.storages import opened

WINDOW = 4 << 20
DAY = 86400


def kinds(bucket):
    return {request.kind for request in bucket.proxy.requests}


def until_listed(tbwatch, bucket, times=5):
    listings = bucket.proxy.count("list")
    tbwatch.until(lambda: bucket.proxy.count("list") >= listings + times)


@pytest.mark.slow
def test_with_nothing_new_only_listings_are_sent_also_after_a_restart(bucket, daemon, run):
    endings = [b"", scalar(3)[:20], b"damage at the end"]
    bucket.put_all({f"logs/run{n}/{A}": log(1, 2) + endings[n % 3] for n in range(30)} | {f"logs/{A}": b""})
    tbwatch = daemon("--settle=0", bucket.logs)
    tbwatch.until(lambda: tbwatch.metric("tbwatch_points_delivered_total") == 2 * 60)
    assert tbwatch.stop().status == 0
    bucket.proxy.requests.clear()
    tbwatch = daemon("--settle=0", bucket.logs)
    until_listed(tbwatch, bucket, 20)
    assert (tbwatch.stop().status, kinds(bucket)) == (0, {"list"})
    bucket.proxy.requests.clear()
    assert run("--once", bucket.logs).status == 0
    assert [request.kind for request in bucket.proxy.requests] == ["list"]


@pytest.mark.slow
def test_damage_is_not_read_again_while_it_settles(bucket, daemon):
    bucket.put(f"logs/{A}", log(1, 2) + b"some text\n" + scalar(3))
    tbwatch = daemon("--settle=1h", "--sink=jsonl:out", bucket.logs)
    tbwatch.until(lambda: bucket.proxy.count("read") == 2)
    until_listed(tbwatch, bucket, 60)
    assert bucket.proxy.count("read") == 2


@pytest.mark.slow
def test_a_flush_costs_one_read_of_its_new_bytes_for_all_sinks(bucket, daemon):
    data = header() + scalars(1, 100) * 50
    ends = [len(data) - 1000 * n for n in (4, 3, 2, 1, 0)]  # Most of them within a record.
    tbwatch = daemon("--sink=sqlite:a.db", "--sink=jsonl:b.jsonl", "--sink=prometheus", bucket.logs)
    for end in ends:
        bucket.put(f"logs/r/{A}", data[:end])
        points = (end - len(header())) // len(scalar(1))
        tbwatch.until(lambda: tbwatch.metric("tbwatch_points_delivered_total") == 3 * points)  # noqa: B023
    assert (kinds(bucket), bucket.proxy.count("read")) == ({"list", "read"}, len(ends))
    assert len(data) <= bucket.proxy.bytes_read < len(data) + len(ends) * (4 + len(scalar(1)))


@pytest.mark.slow
def test_a_backfill_costs_one_read_per_window(bucket, run):
    data = header() + (record(graph_def=bytes(1000)) + scalar(1)) * 10_000
    bucket.put(f"logs/{A}", data)
    assert run("--once", bucket.logs).logs("summary")[0]["delivered"] == {"sqlite": 10_000}
    assert bucket.proxy.count("read") == math.ceil(len(data) / WINDOW) == 3


@pytest.mark.slow
def test_the_metric_counts_what_the_server_sees(make_bucket, daemon):
    bucket = make_bucket("oss-fake")
    bucket.put_all({f"logs/ckpt/{n}": b"" for n in range(2500)})
    for n in range(5):
        bucket.put(f"logs/run{n}/{A}", log(1, 1), age=DAY)
    tbwatch = daemon("--rescan=1h", bucket.logs)
    tbwatch.until(lambda: tbwatch.metric("tbwatch_points_delivered_total") == 10)
    counted = {op: tbwatch.metric("tbwatch_store_requests_total", op=op) for op in ("list", "stat", "read")}
    assert counted == {op: bucket.proxy.count(op) for op in counted} == {"list": 3, "stat": 0, "read": 5}


@pytest.mark.slow
@pytest.mark.parametrize("server", ["gcs-fake", "oss-fake"])
def test_between_rescans_only_live_runs_are_looked_at(make_bucket, daemon, tmp_path, server):
    bucket = make_bucket(server)
    for n in range(20):
        bucket.put(f"logs/old{n}/{A}", log(1, 1), age=DAY)
    bucket.put_all({f"logs/live/{A}": log(1, 1), **{f"logs/live/ckpt/{n}": b"" for n in range(1500)}})
    tbwatch = daemon("--rescan=1h", "--sink=jsonl:out", bucket.logs)
    tbwatch.until(lambda: len(jsonl_rows(tmp_path / "out")) == 21)
    bucket.proxy.requests.clear()
    bucket.put(f"logs/live/{B}", log(2, 2, writer=1))  # The trainer was restarted.
    tbwatch.until(lambda: len(jsonl_rows(tmp_path / "out")) == 22)
    prefixes = {request.query["prefix"] for request in bucket.proxy.requests if request.kind == "list"}
    assert prefixes == {"logs/live/events.out.tfevents"}


@pytest.mark.parametrize(
    ("live", "requests"),
    [([7], 1), ([3, 90], 1), (range(100), 1), ([3, 1990], 2), ([3, 4, 1998, 1999], 2), (range(2000), 6)],
)
@pytest.mark.slow
def test_live_runs_share_a_listing_where_they_fit_in_a_page(make_bucket, live, requests):
    bucket = make_bucket("oss-fake")
    bucket.put_all({f"logs/{n:04}/{name}": b"x" for n in range(2000) for name in (A, "config", "model.pt")})
    storage = opened(bucket.logs)
    storage.list()
    bucket.proxy.requests.clear()
    paths = [f"{n:04}/{A}" for n in live]
    assert [file.path for file in storage.poll(paths).files] == paths
    assert bucket.proxy.count("list") == requests


@pytest.mark.parametrize("server", ["gcs-emulator", "gcs-fake"])
def test_on_gcs_checkpoints_stay_out_of_the_listing(make_bucket, server):
    bucket = make_bucket(server)
    checkpoints = 3000 if server == "gcs-fake" else 30
    bucket.put_all({f"logs/r/{A}": b"x", **{f"logs/r/ckpt/{n}": b"x" for n in range(checkpoints)}})
    replies = []
    bucket.proxy.faults["list"] = lambda proxy, exchange: (
        replies.append(proxy.fetch(exchange)) or exchange.reply(*replies[-1])
    )
    assert [file.path for file in opened(bucket.logs).list().files] == [f"r/{A}"]
    assert [b"ckpt" in body for _, body, _, _ in replies] == [False]


@pytest.mark.parametrize(("server", "pages"), [("gcs-fake", 1), ("oss-fake", 2)])
def test_configs_come_with_the_listing_and_on_gcs_cost_a_poll_nothing(make_bucket, server, pages):
    bucket = make_bucket(server)
    bucket.put_all({f"logs/{n:03}/{name}": b"x" for n in range(700) for name in (A, "hparams.yaml")})
    storage = opened(bucket.logs)
    assert (len(storage.list().configs), len(bucket.proxy.requests)) == (700, 2)
    assert len(storage.poll([f"000/{A}", f"699/{A}"]).files) == 2
    assert len(bucket.proxy.requests) == 2 + pages


def test_an_empty_page_is_not_the_last(make_bucket):
    bucket = make_bucket("gcs-fake")
    bucket.put_all({f"logs/z/{A}": b"x", **{f"logs/ckpt/{n}": b"" for n in range(11_000)}})
    assert (len(opened(bucket.logs).list().files), bucket.proxy.count("list")) == (1, 3)


@pytest.mark.parametrize(("runs", "requests"), [({"exclude": ("b*",)}, 2), ({"include": ("c", "c/*")}, 1)])
def test_what_the_filters_rule_out_is_not_paged_through(make_bucket, runs, requests):
    bucket = make_bucket("oss-fake")
    bucket.put_all({f"logs/c/{A}": b"x", **{f"logs/b/{n}/{A}": b"x" for n in range(5000)}})
    assert [file.run for file in opened(bucket.logs, **runs).list().files] == ["c"]
    assert bucket.proxy.count("list") == requests


@pytest.mark.slow
def test_live_runs_are_followed_during_a_long_rescan_and_at_its_drain(make_bucket, daemon, tmp_path):
    bucket = make_bucket("oss-fake")
    bucket.put(f"logs/a/{A}", log(1, 1))
    tbwatch = daemon("--sink=jsonl:out", "--drain-timeout=4s", bucket.logs)
    tbwatch.until(lambda: jsonl_rows(tmp_path / "out"))
    pages = []

    def endless(proxy, exchange):
        if exchange.query["prefix"] != "logs/":
            return proxy.forward(exchange)
        pages.append(
            f"<IsTruncated>true</IsTruncated><NextContinuationToken>{len(pages)}</NextContinuationToken>"
        )
        return exchange.reply(200, f"<ListBucketResult>{pages[-1]}</ListBucketResult>")

    bucket.proxy.faults["list"] = endless
    tbwatch.until(lambda: pages)
    bucket.put(f"logs/a/{A}", log(1, 2))
    tbwatch.until(lambda: len(jsonl_rows(tmp_path / "out")) == 2)
    bucket.put(f"logs/a/{A}", log(1, 3))
    assert (tbwatch.stop().status, tbwatch.problems()) == (1, ["scan_unfinished"])
    assert len(jsonl_rows(tmp_path / "out")) == 3


@pytest.mark.parametrize("layout", ["run{}/events.tfevents", "run/tfevents.{:03}"])
@pytest.mark.parametrize("way", ["command", "library"])
@pytest.mark.slow
def test_reads_go_32_at_a_time_and_arrive_in_order(bucket, run, tmp_path, layout, way):
    bucket.put_all({f"logs/{layout.format(n)}": log(n, n) for n in range(96)})
    together, unanswered, at_once = threading.Barrier(32, timeout=TIMEOUT), set(), []

    def in_thirty_twos(proxy, exchange):
        unanswered.add(exchange)
        at_once.append(len(unanswered))
        together.wait()
        reply = proxy.fetch(exchange)
        unanswered.remove(exchange)
        exchange.reply(*reply)

    bucket.proxy.faults["read"] = in_thirty_twos
    if way == "library":
        steps = [batch.step[0] for batch in tbwatch.read(bucket.logs)]
    else:
        assert run("--once", "--sink=jsonl:out", bucket.logs).status == 0
        steps = [row["step"] for row in jsonl_rows(tmp_path / "out")]
    assert (steps if layout.startswith("run/") else sorted(steps)) == list(range(96))
    assert (bucket.proxy.count("read"), max(at_once)) == (96, 32)


def test_a_file_that_changes_faster_than_it_can_be_read_starves_nobody(make_bucket, daemon, tmp_path):
    bucket = make_bucket("oss-fake")
    bucket.put_all({f"logs/{A}": log(1, 1), f"logs/{B}": log(1, 1, writer=1)})

    def outrun(proxy, exchange):
        bucket.put(f"logs/{A}", log(1, 1 + proxy.count("read")))
        until_listed(tbwatch, bucket, 3)
        proxy.forward(exchange)

    bucket.proxy.faults["read"] = lambda *arguments: started.wait() and outrun(*arguments)
    started = threading.Event()
    tbwatch = daemon("--sink=sqlite:out.db", bucket.logs)
    started.set()
    tbwatch.until(lambda: tbwatch.metric("tbwatch_points_delivered_total") >= 6)
    assert {row["file"] for row in sqlite_rows(tmp_path / "out.db")} == {A, B}


def test_a_remote_file_is_looked_at_each_interval_while_written_and_ever_less_after():
    schedule, looks = Schedule(interval=10, longest_pause=math.inf), []
    schedule.changed({"f": 0}, now=0)
    while (now := schedule.next_due) < math.inf:
        looks += [now] * len(schedule.take_due(now))
        if now < 100:
            schedule.changed({"f": now + 0.3}, now=now + 0.3)  # Once the listing has answered.
    assert looks[9] < 104
    assert (len(looks), looks[-1] - looks[-2]) == (pytest.approx(116, abs=3), pytest.approx(120, abs=5))


names = st.text("ab/", max_size=5)


@given(st.sets(names, max_size=60), st.sets(names, min_size=1, max_size=6), st.integers(1, 9), st.booleans())
@example({"a", "aa", "ab", "bbb"}, {"a/", "bbb"}, 1, False)
def test_a_sweep_finds_every_key_in_no_more_pages_than_a_plain_listing(keys, wanted, page_size, can_leap):
    asked = []

    def ask(query):
        asked.append(query)
        assert len(asked) < 1000
        after = query.token[1:] if query.token else (can_leap and query.after) or None
        left = sorted(key for key in keys if key.startswith(query.prefix) and (after is None or key > after))
        page = left[:page_size]
        return Page([BucketObject(key, 0, "", 0) for key in page], f"t{page[-1]}" if page != left else "")

    stems = Stems(wanted)
    ((group, size),) = Milestones().plan(stems)
    found = {
        stored.key for page in sweep(ask, group, size) for stored in page.objects if stems.cover(stored.key)
    }
    assert found == {key for key in keys if key.startswith(tuple(wanted))}
    assert not can_leap or len(asked) <= max(1, math.ceil(len(keys) / page_size))


def test_reads_with_no_listing_before_them_share_one_client(bucket):
    """As those of a Dask job."""
    bucket.put(f"logs/{A}", b"abc")
    storage = opened(bucket.logs)
    assert [storage.read(A, n, n + 1) for n in range(3)] == [b"a", b"b", b"c"]
    assert len({request.client_port for request in bucket.proxy.requests}) == 1
