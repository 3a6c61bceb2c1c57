"""What every kind of storage must do alike: local disk, any fsspec scheme, S3, GCS, OSS and Azure."""

import time

import pytest

import tbwatch
from tbwatch.selection import Shard
from tests.support.events import A, B, flipped, header, log, record, scalar, scalars, tensor_scalar
from tests.support.outputs import jsonl_rows, sqlite_rows
from tests.support.storages import opened

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def paths(listing):
    assert listing.failures == {}
    return sorted(file.path for file in listing.files)


def steps(path):
    return [row["step"] for row in jsonl_rows(path)]


def test_a_prefix_is_a_directory(place):
    others = [
        f"logs-old/{A}",
        f"logs.{A}",
        f"logs0/{A}",
        "logs/r/model.pt",
        f"logs/.git/{A}",
        f"logs/r/{A}.tmp",
    ]
    markers = ["logs/", "logs/r/", "logs/tfevents/", "logs/tfevents_$folder$"]
    place.put_all(dict.fromkeys(markers, b""))
    place.put_all(dict.fromkeys([f"logs/{A}", f"logs/r/{A}", f"logs/r/deep/{B}", *others], b"abc"))
    for ending in ("", "/", "//"):
        assert paths(opened(place.logs + ending).list()) == [A, f"r/deep/{B}", f"r/{A}"]
        assert opened(place.logs + ending).locate(f"r/{A}") == f"{place.logs}/r/{A}"
    assert paths(opened(place.logs).list("r/deep")) == [f"r/deep/{B}"]
    assert paths(opened(place.logs).list("absent")) == []
    assert f"logs-old/{A}" in paths(opened(place.top).list())


def test_a_missing_directory_differs_from_one_without_event_files(place):
    place.put(f"logs-old/{A}", b"x")
    for runs in ({}, {"include": ("r",)}):
        with pytest.raises(FileNotFoundError):
            opened(place.logs, **runs).list()
    place.put("logs/model.pt", b"x")
    assert paths(opened(place.logs).list()) == paths(opened(place.logs, include=("r",)).list()) == []


def test_one_event_file_is_a_log_directory_of_its_own(place):
    place.put_all({f"logs/{A}": b"abc", f"logs/{A}.1": b"x", f"logs/{B}": b"x"})
    one = opened(f"{place.logs}/{A}")
    assert paths(one.list()) == paths(one.list()) == paths(one.poll([A])) == [A]
    assert (one.read(A, 1, 3), one.locate(A)) == (b"bc", f"{place.logs}/{A}")
    place.delete(f"logs/{A}")
    with pytest.raises(FileNotFoundError):
        one.list()


# Not on the GCS emulator: it has no paging, and writes its whole index at each upload.
@pytest.mark.slow
@pytest.mark.parametrize("place", ["disk", "fsspec", "minio", "gcs-fake", "oss-fake"], indirect=True)
def test_a_listing_is_paged_to_its_end(place):
    wanted = sorted(f"run{number}/{A}" for number in range(1100))
    place.put_all({f"logs/{path}": b"x" for path in wanted})
    storage = opened(place.logs)
    assert paths(storage.list()) == paths(storage.poll(wanted)) == wanted


def test_filters_pick_the_same_runs(place):
    place.put_all(
        {f"logs/{run}{A}": b"x" for run in ("", "a/", "a/b/", "a.b/", "ab/", "old/", "old/x/", "z[1]/")}
    )

    def runs(**globs):
        return sorted(file.run for file in opened(place.logs, **globs).list().files)

    assert runs(include=("a",)) == ["a"]
    assert runs(include=("a/*", "z[1]", ".")) == [".", "a/b", "z[1]"]
    assert runs(exclude=("old/*", "a*")) == [".", "old", "z[1]"]


def test_a_range_is_exact_and_ends_with_the_file(place):
    place.put(f"logs/{A}", b"0123456789")
    storage = opened(place.logs)
    ranges = [(0, 10), (0, 1), (3, 7), (9, 10), (0, 99), (6, 11), (10, 14), (50, 60)]
    assert [storage.read(A, *span) for span in ranges] == [b"0123456789"[start:end] for start, end in ranges]
    with pytest.raises(FileNotFoundError):
        storage.read(B, 0, 4)


def test_a_change_shows_in_the_next_listing_and_read(place):
    neighbours = [f"{run}/{A}" for run in ("r-1", "r.1", "r/sub", "r0")]
    place.put_all({f"logs/{path}": b"one" for path in (f"r/{A}", *neighbours)})
    storage = opened(place.logs)
    before = {file.path: file for file in storage.list().files}[f"r/{A}"]
    assert (before.size, before.modified) == (3, pytest.approx(time.time(), abs=600))
    storage.read(before.path, 0, 3)
    time_of_upload = time.time()
    while time.time() < time_of_upload + 0.02:  # Past a tick of the disk's clock.
        place.put(f"logs/r/{A}", b"two")
    after = {file.path: file for file in storage.poll([before.path, *neighbours]).files}
    assert after.keys() == {before.path, *neighbours}
    assert after[before.path].version != before.version
    assert storage.read(before.path, 0, 3) == b"two"
    place.delete(f"logs/r/{A}")
    assert paths(storage.poll([before.path])) == []


@pytest.mark.parametrize(
    "name", ["2019-05-13T21:15:44,lr=0.1[a]", "a b+c%2Fd&e=f?g#h", "é学習 😀", "{a,b}*<x>'@"]
)
def test_an_awkward_name_is_taken_letter_for_letter(place, name):
    if place.top.startswith("local:") and "?" in name:
        name = name.replace("?", "")  # In other schemes' URLs it starts a query, which may hold secrets.
    place.put(f"{name}/{name}/{A}.{name}", log(1, 2))
    (batch,) = tbwatch.read(f"{place.top}/{name}")
    assert (batch.source, batch.run, batch.file) == (f"{place.top}/{name}", name, f"{A}.{name}")


def test_records_are_read_across_windows_and_past_damage(place):
    graph, image = record(graph_def=bytes(5 << 20)), record(graph_def=bytes(1 << 20))
    place.put(f"logs/{A}", log(1, 2) + graph + (image + scalar(3)) * 5 + flipped(scalar(4)) + scalar(5))
    with pytest.warns(RuntimeWarning, match="damage_skipped"):
        assert [step for batch in tbwatch.read(place.logs) for step in batch.step] == [1, 2, 3, 3, 3, 3, 3, 5]


@pytest.mark.slow
def test_a_daemon_follows_a_trainer_through_its_life(place, daemon, run, tmp_path):
    out = tmp_path / "out.jsonl"
    tbwatch = daemon("--sink=jsonl:out.jsonl", "--settle=200ms", place.logs)
    assert "does not exist" in tbwatch.until_logged("source_failing")["message"]

    def after(key, data, expected):
        place.put(f"logs/r/{key}", data)
        tbwatch.until(lambda: steps(out)[-len(expected) :] == expected)

    after(A, log(1, 2) + scalar(3)[:20], [1, 2])
    after(A, log(1, 4), [1, 2, 3, 4])
    after(B, log(5, 6, writer=1), [5, 6])
    after(B, log(7, 8, writer=2), [7, 8])  # Replaced at the same size,
    after(B, log(9, 9, writer=3), [9])  # by a shorter one,
    after(B, log(10, 13, writer=4), [10, 11, 12, 13])  # and by a longer one.
    after(B, log(10, 13, writer=4) + b"text\n" + scalar(14), [14])
    place.delete(f"logs/r/{A}")
    place.put(f"logs/last/{A}", header() + scalars(15, 16))
    assert tbwatch.stop().status == 0
    assert steps(out) == list(range(1, 17))
    assert tbwatch.problems() == ["source_failing", *["file_replaced"] * 3, "damage_skipped"]

    place.put(f"logs/last/{A}", header() + scalars(15, 17))
    assert run("--once", "--sink=jsonl:out.jsonl", f"{place.logs}/").status == 0
    assert steps(out) == list(range(1, 18))


@pytest.mark.slow
def test_a_declaration_reaches_the_later_files_of_its_run(place, run, tmp_path):
    padding = record(graph_def=bytes(5 << 20))  # So that the later file's bytes come first.
    place.put_all(
        {f"logs/r/{A}": padding + tensor_scalar(1, plugin="scalars"), f"logs/r/{B}": tensor_scalar(2)}
    )
    place.put(f"logs/late/{B}", tensor_scalar(4))
    first = run("--once", place.logs)
    assert [line["file"] for line in first.logs("undeclared_tag")] == [f"{place.logs}/late/{B}"]
    place.put(f"logs/late/{A}", tensor_scalar(3, plugin="scalars"))
    assert (first.status, run("--once", place.logs).status) == (0, 0)
    assert sorted(row["step"] for row in sqlite_rows(tmp_path / "tbwatch.db")) == [1, 2, 3, 4]


@pytest.mark.parametrize("server", ["minio", "gcs-fake", "oss-fake"])
def test_empty_pages_hide_neither_one_file_nor_a_directory(make_bucket, server):
    """Each cloud may send them, as where it meets only deleted or filtered keys."""

    def page_late(proxy, exchange):
        token = exchange.query.get("pageToken") or exchange.query.get("continuation-token")
        if token == "second":
            return exchange.reply(200, pages[exchange.query["prefix"]])
        if not token:
            pages[exchange.query["prefix"]] = proxy.fetch(exchange)[1]
        return exchange.reply(200, empty.replace("TOKEN", "second" if token else "first"))

    empty = (
        '{"kind": "storage#objects", "nextPageToken": "TOKEN"}'
        if server == "gcs-fake"
        else "<ListBucketResult><IsTruncated>true</IsTruncated>"
        "<NextContinuationToken>TOKEN</NextContinuationToken></ListBucketResult>"
    )
    bucket, pages = make_bucket(server), {}
    bucket.put_all({f"logs/{A}": b"abc", "models/model.pt": b"x"})
    bucket.proxy.faults["list"] = page_late
    assert paths(opened(f"{bucket.logs}/{A}").list()) == [A]
    assert paths(opened(f"{bucket.top}/models", include=("r",)).list()) == []
    with pytest.raises(FileNotFoundError):
        opened(f"{bucket.logs}/{B}").list()


def configs(listing):
    assert listing.failures == {}
    return sorted(file.path for file in listing.configs)


def test_configs_are_listed_beside_the_event_files_and_can_be_read(place):
    wanted = ["args.yaml", "r/deep/params.json", "r/hparams.yaml"]
    others = ["r/my-args.yaml", "r/args.yaml.bak", "r/config.yaml", ".git/args.yaml", "old/args.yaml"]
    logs = [A, f"params.json/{A}", f"r/{A}"]
    place.put_all({f"logs/{path}": path.encode() for path in (*wanted, *others, *logs)})
    storage = opened(place.logs, exclude=("old",))
    listing = storage.list()
    assert (configs(listing), paths(listing)) == (wanted, logs)
    assert all(storage.read(file.path, 0, file.size) == file.path.encode() for file in listing.configs)
    assert configs(storage.list("r")) == wanted[1:]
    assert configs(opened(place.logs, include=("r",)).list()) == ["r/hparams.yaml"]
    assert configs(opened(f"{place.logs}/{A}").list()) == []

    versions = {file.version for file in listing.configs if file.path == "args.yaml"}
    time_of_upload = time.time()
    while time.time() < time_of_upload + 0.02:  # Past a tick of the disk's clock.
        place.put("logs/args.yaml", b"ARGS.YAML")
    assert len(versions | {file.version for file in storage.list().configs if file.path == "args.yaml"}) == 2


def test_a_shard_gets_the_folders_of_add_hparams_that_belong_to_its_runs(place):
    folders = [f"r/1700000000.{n}/{A}" for n in range(8)]
    place.put_all({f"logs/{path}": b"x" for path in (f"r/{A}", "r/args.yaml", f"r/sub/{A}", *folders)})
    shards = [opened(place.logs, shard=Shard(n, 2), exclude=("*.7",)).list() for n in range(2)]
    owner, other = sorted(shards, key=lambda listing: f"r/{A}" not in paths(listing))
    lent = [path for path in paths(other) if path in folders]
    assert 0 < len(lent) < 7
    assert (configs(owner), configs(other)) == ([*lent, "r/args.yaml"], [])
