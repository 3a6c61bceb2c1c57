"""--shard."""

from collections import Counter

import pytest

from tbwatch.selection import Shard
from tests.support.events import A, append, log, scalars, write
from tests.support.outputs import jsonl_rows, sql_rows

pytestmark = pytest.mark.no_fork  # Forks share a hash seed, and shards must agree without one.

RUNS = [".", "a", "a/b", "a/b/c", *(f"sweep/lr={number}" for number in range(20))]


def owner(run, total):
    (number,) = (number for number in range(total) if Shard(number, total).owns(run))
    return number


def test_the_hash_is_the_same_in_every_release():
    # From the PyPI package jump-consistent-hash, on the first 8 bytes of each name's SHA-256.
    assert [[owner(run, total) for total in (2, 7, 100)] for run in (".", "exp/1", "é")] == [
        [0, 0, 88],
        [0, 2, 21],
        [1, 5, 75],
    ]


def test_shares_are_even_and_a_new_shard_takes_from_the_others_alone():
    runs = [f"run{number}" for number in range(3000)]
    before, after = [owner(run, 4) for run in runs], [owner(run, 5) for run in runs]
    assert all(520 < count < 680 for count in Counter(after).values())
    assert all(new in (old, 4) for old, new in zip(before, after, strict=True))


@pytest.mark.slow
def test_shards_deliver_every_point_once_also_after_their_number_changes(launch, serve, logs, tmp_path):
    api, written = serve(), 0
    for run in RUNS:
        write(logs / run / A, log(1, 0))
    for turn, total in enumerate((3, 4, 2, 3)):
        for run in RUNS:
            append(logs / run / A, scalars(written + 1, written + 5))
        written += 5
        shards = [
            launch(
                "--once", f"--shard={number}/{total}", f"--state=state{number}", f"--sink=stats:{api.url}",
                f"--sink=jsonl:{number}.jsonl", logs,
            )
            for number in range(total)
        ]  # fmt: skip
        assert [(shard.wait().status, shard.problems()) for shard in shards] == [(0, [])] * total
        expected = Counter((run, step) for run in RUNS for step in range(1, written + 1))
        stored = sql_rows(str(tmp_path / "tbwatch.db"), "curves")
        assert Counter((row["run"], row["step"]) for row in stored) == expected
        # Files do not drop repeats: at first the shares are disjoint, and later they still miss nothing.
        rows = Counter((r["run"], r["step"]) for path in tmp_path.glob("*.jsonl") for r in jsonl_rows(path))
        assert rows.keys() == expected.keys()
        assert turn or rows == expected


@pytest.mark.slow
def test_a_bucket_is_shared_out_like_a_disk(run, make_bucket, tmp_path):
    bucket = make_bucket("gcs-fake")
    bucket.put_all({f"logs/{name}/{A}".replace("/./", "/"): log(1, 1) for name in RUNS})
    for number in range(2):
        run("--once", f"--sink=jsonl:{number}", bucket.logs, variables={"TBWATCH_SHARD": f"{number}/2"})
        runs = [row["run"] for row in jsonl_rows(tmp_path / str(number))]
        assert sorted(runs) == sorted(name for name in RUNS if owner(name, 2) == number)


@pytest.mark.slow
def test_a_run_that_moves_to_another_shard_leaves_this_ones_metrics(daemon, logs):
    for run in RUNS:
        write(logs / run / A, log(1, 1))
    for total in (1, 3):
        tbwatch = daemon(f"--shard=0/{total}", "--sink=prometheus", logs)
        owned = {run for run in RUNS if owner(run, total) == 0}
        tbwatch.until(
            lambda t=tbwatch, o=owned: {s.labels["run"] for s in t.samples("tensorboard_scalar")} == o
        )
        assert (tbwatch.stop().status, tbwatch.problems()) == (0, [])


def test_a_shard_with_no_runs_says_so_and_succeeds(run, logs):
    write(logs / A, log(1, 1))
    ended = run("--once", f"--shard={1 - owner('.', 2)}/2", logs)
    assert (ended.status, "falls to shard" in ended.logs("no_event_files")[0]["message"]) == (0, True)


@pytest.mark.parametrize("shard", ["3/3", "0/0", "-1/3", "1", "1/2/3", "/3", "$(INDEX)/3"])
def test_a_bad_shard_gets_one_message(run, logs, shard):
    ended = run("--once", f"--shard={shard}", logs)
    assert (ended.status, ended.stderr.count("\n"), "0/3, 1/3 and 2/3" in ended.stderr) == (2, 1, True)
