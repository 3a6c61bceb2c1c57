"""Symbolic links: each file is read once, and only if the link's owner could read it."""

import json
import os
import pwd
import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from tests.support.events import EPOCH, A, B, append, log, scalars, write
from tests.support.outputs import jsonl_rows
from tests.support.storages import opened
from tests.support.tiers import need

ALICE, BOB, TEAM = 61001, 61002, 61003


def link(path, target, owner=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
    if owner:
        os.lchown(path, owner, owner)


def paths(root, **keywords):
    listing = opened(root, **keywords).list()
    assert listing.failures == {}
    return sorted(file.path for file in listing.files)


def test_the_links_that_wandb_makes_double_no_run_in_a_live_watcher(daemon, logs, tmp_path):
    real = logs / "runs/ppo" / A
    write(real, log(1, 2))
    link(logs / "a-wandb/run-1/files" / A, real)
    link(logs / "a-wandb/latest-run", "run-1")
    tbwatch = daemon("--sink=jsonl:rows.jsonl", logs)
    write(logs / "runs/dqn" / B, log(1, 1))
    link(logs / "a-wandb/run-2/files" / B, f"../../../runs/dqn/{B}")
    append(real, scalars(3, 3))
    tbwatch.until_scanned()
    assert (tbwatch.stop().status, tbwatch.problems()) == (0, [])
    assert Counter(row["run"] for row in jsonl_rows(tmp_path / "rows.jsonl")) == {
        "runs/ppo": 3,
        "runs/dqn": 1,
    }


@pytest.mark.parametrize(
    ("filters", "expected"), [((), {"runs": 2}), (("--include-run=run-1/*",), {"wandb": 2})]
)
def test_a_link_into_another_source_doubles_nothing_and_loses_nothing(run, logs, tmp_path, filters, expected):
    write(logs / "runs/ppo" / A, log(1, 2))
    link(logs / "wandb/run-1/files" / A, logs / "runs/ppo" / A)
    link(logs / "wandb/all", logs / "runs")
    assert run("--once", "--sink=jsonl:rows.jsonl", *filters, logs / "wandb", logs / "runs").status == 0
    assert Counter(Path(row["source"]).name for row in jsonl_rows(tmp_path / "rows.jsonl")) == expected
    assert json.loads(run("status", "--json").stdout)["sinks"][0]["lag_bytes"] == 0


def test_a_file_outside_the_tree_is_read_under_one_of_its_links(logs, tmp_path):
    write(tmp_path / "outside" / A, b"x")
    for run in ("b", "c"):
        link(logs / run / A, tmp_path / "outside" / A)
    assert (paths(logs), paths(logs, follow=False)) == ([f"b/{A}"], [])
    link(logs / "d", tmp_path / "outside")
    assert paths(logs) == [f"d/{A}"]


@pytest.mark.parametrize("blob", ["blobs/5f3a", f".git/annex/objects/{A}", f"cache/{A}.orig"])
def test_a_link_is_read_if_what_it_leads_to_would_not_be(logs, blob):
    write(logs / blob, b"x")
    link(logs / "run" / A, logs / blob)
    assert paths(logs) == [f"run/{A}"]


def test_a_listing_of_one_directory_gives_a_file_no_second_name(logs, tmp_path):
    write(logs / "real" / A, b"x")
    write(tmp_path / B, b"x")
    link(logs / "first" / B, tmp_path / B)
    storage = opened(logs)
    storage.list()
    link(logs / "again" / A, logs / "real" / A)
    link(logs / "again" / B, tmp_path / B)
    assert storage.list("again").files == []


@pytest.mark.parametrize("target", ["r1", "../scratch/r1"])
def test_an_alias_does_not_take_the_name_of_a_run_that_is_itself_a_link(logs, tmp_path, target):
    real = "job-7" if target == "r1" else "r1"
    write(tmp_path / "scratch" / real / A, b"x")
    link(logs / "r1", f"../scratch/{real}")
    link(logs / "latest", target)
    assert paths(logs) == [f"r1/{A}"]


def test_a_later_link_does_not_take_a_runs_name(logs, tmp_path):
    write(tmp_path / "job-7" / A, b"x")
    link(logs / "exp1", tmp_path / "job-7")
    os.utime(logs / "exp1", (EPOCH, EPOCH), follow_symlinks=False)
    link(logs / "best", tmp_path / "job-7")
    assert paths(logs) == [f"exp1/{A}"]


@pytest.mark.parametrize("name", ["", f"/{A}"])
def test_a_link_that_the_filter_leaves_out_hides_no_other(logs, tmp_path, name):
    write(tmp_path / "outside" / A, b"x")
    for run in ("alias", "keep"):
        link(logs / f"{run}{name}", f"{tmp_path}/outside{name}")
    assert paths(logs, include=("*keep*",)) == [f"keep/{A}"]


def test_a_link_is_read_if_only_it_is_included_and_not_if_its_run_is_excluded(logs):
    write(logs / "raw" / A, b"x")
    link(logs / "best" / A, logs / "raw" / A)
    assert (paths(logs, include=("best",)), paths(logs, exclude=("raw",))) == ([f"best/{A}"], [])


def test_a_source_that_takes_fewer_tags_does_not_stand_in_for_a_link(run, tmp_path):
    write(tmp_path / "a/x" / A, log(1, 1) + scalars(1, 1, tag="acc"))
    link(tmp_path / "b/x", "../a/x")
    write(
        tmp_path / "c.toml", b'[[source]]\nlogdir = "a"\ninclude_tag = ["loss"]\n[[source]]\nlogdir = "b"\n'
    )
    run("--once", "--config=c.toml", "--sink=jsonl:rows.jsonl")
    assert "acc" in {row["tag"] for row in jsonl_rows(tmp_path / "rows.jsonl")}


def test_a_known_file_that_turns_out_to_be_a_link_is_no_loss(run, logs, tmp_path):
    for name in ("real", "wandb"):
        write(logs / name / A, log(1, 1))
    run("--once", "--sink=jsonl:behind.jsonl", logs)
    for name in ("real", "wandb"):
        append(logs / name / A, scalars(2, 2))
    run("--once", logs)
    (logs / "wandb" / A).unlink()
    link(logs / "wandb" / A, logs / "real" / A)
    tbwatch = run("--once", "--sink=jsonl:behind.jsonl", logs)
    assert (tbwatch.status, tbwatch.problems()) == (0, [])


@pytest.mark.parametrize("scheme", ["", "local://"])
def test_runs_may_share_a_config_by_links_and_a_broken_link_is_no_failure(logs, tmp_path, scheme):
    write(tmp_path / "blob", b"a: 1")
    for run in ("a", "b"):
        link(logs / run / "args.yaml", tmp_path / "blob")
    link(logs / "a/hparams.yaml", "nowhere")
    link(logs / "a/params.json", "params.json")
    listing = opened(f"{scheme}{logs}").list()
    assert sorted(file[:2] for file in listing.configs) == [("a/args.yaml", 4), ("b/args.yaml", 4)]
    assert listing.failures == {}


def test_no_config_is_taken_from_a_pipe_or_from_a_link_that_is_not_to_be_followed(logs, tmp_path):
    write(tmp_path / "blob", b"a: 1")
    link(logs / "args.yaml", tmp_path / "blob")
    os.mkfifo(logs / "params.json")
    assert opened(logs, follow=False).list().configs == []


@pytest.fixture
def volume():
    """A directory that every user may enter, as pytest's own are not. It has Bob's logs, in `bob/run`."""
    if os.geteuid():
        pytest.skip("needs root, to stand for other users")
    with tempfile.TemporaryDirectory() as name:
        volume = Path(name)
        write(volume / "logs/own" / A, log(1, 2))
        write(volume / "bob/run" / B, log(1, 3))
        for path in (volume, *volume.rglob("*")):
            os.chown(path, BOB, TEAM)
            path.chmod(0o755)
        yield volume


def kernel_lets(uid, groups, path):
    cat = subprocess.run(["cat", path], user=uid, group=groups[0], extra_groups=groups, capture_output=True)
    return cat.returncode == 0


@pytest.mark.parametrize(
    ("closed", "mode", "acl", "is_readable"),
    [
        ("bob", 0o755, None, True),
        ("bob", 0o711, None, True),
        ("bob", 0o700, None, False),
        ("bob", 0o750, None, False),
        ("bob/run", 0o700, None, False),
        (f"bob/run/{B}", 0o600, None, False),
        ("bob", 0o700, f"u:{ALICE}:x", True),
        ("bob", 0o700, f"g:{ALICE}:x", True),
        ("bob", 0o700, f"u:{ALICE}:x,m::r", False),
        ("bob", 0o755, f"u:{ALICE}:-", False),
        ("bob", 0o700, f"u:{TEAM}:x", False),
    ],
)
@pytest.mark.parametrize(("name", "target"), [("x", "bob"), ("x", "bob/run"), (f"x/{B}", f"bob/run/{B}")])
@pytest.mark.slow
def test_a_link_is_followed_as_far_as_the_kernel_would_let_its_owner(
    volume, closed, mode, acl, is_readable, name, target
):
    (volume / closed).chmod(mode)
    if acl:
        subprocess.run([need(shutil.which("setfacl"), "setfacl"), "-m", acl, volume / closed], check=True)
    link(volume / "logs" / name, volume / target, owner=ALICE)
    assert kernel_lets(ALICE, [ALICE], volume / "bob/run" / B) == is_readable
    may_list = target != "bob" or not (acl or mode == 0o711)  # To pass through is not to list.
    assert len(paths(volume / "logs")) == 1 + (is_readable and may_list)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "target"), [("x", "bob/run"), ("x/args.yaml", "bob/run/args.yaml")])
def test_a_link_lends_no_right_to_a_config(volume, name, target):
    write(volume / "bob/run/args.yaml", b"a: 1")
    (volume / "bob/run/args.yaml").chmod(0o644)
    link(volume / "logs" / name, volume / target, owner=ALICE)
    storage = opened(volume / "logs")
    assert [file.path for file in storage.list().configs] == ["x/args.yaml"]
    (volume / "bob/run/args.yaml").chmod(0o600)
    assert (storage.list().configs, storage.list().failures) == ([], {})
    with pytest.raises(PermissionError):
        storage.read("x/args.yaml", 0, 4)


@pytest.mark.slow
def test_a_link_may_lead_where_its_owners_groups_let_it(volume):
    user = pwd.getpwnam("daemon")
    os.chown(volume / "bob", BOB, user.pw_gid)
    (volume / "bob").chmod(0o750)
    link(volume / "logs/x", volume / "bob/run")
    os.lchown(volume / "logs/x", user.pw_uid, TEAM)
    assert paths(volume / "logs") == [f"own/{A}", f"x/{B}"]
    os.chown(volume / "bob", BOB, TEAM)
    assert paths(volume / "logs") == [f"own/{A}"]


@pytest.mark.slow
def test_every_link_on_the_way_counts(volume):
    (volume / "bob").chmod(0o700)
    link(volume / "alice", volume / "bob", owner=ALICE)
    link(volume / "logs/by-root", volume / "alice/run")
    assert paths(volume / "logs") == [f"own/{A}"]


@pytest.mark.slow
def test_behind_a_link_that_was_typed_what_is_barred_is_a_failure_and_ones_own_logs_are_not(volume):
    link(volume / "data", volume / "bob", owner=ALICE)
    (volume / "bob/run").chmod(0o700)
    assert "its owner may not read" in str(opened(volume / "data").list().failures["run"])
    os.chown(volume / "bob/run", os.geteuid(), TEAM)
    assert paths(volume / "data") == [f"run/{B}"]


@pytest.mark.parametrize("swapped", ["own", f"own/{A}"])
@pytest.mark.slow
def test_a_link_that_takes_a_files_place_after_the_listing_is_not_read(volume, swapped):
    storage = opened(volume / "logs")
    storage.list()
    (volume / "bob/run" / B).rename(volume / "bob/run" / A)
    (volume / "bob").chmod(0o700)
    (volume / "logs" / swapped).rename(volume / "aside")
    link(volume / "logs" / swapped, volume / "bob" / swapped.replace("own", "run"), owner=ALICE)
    with pytest.raises(PermissionError, match="its owner may not read"):
        storage.read(f"own/{A}", 0, 10)


@pytest.mark.slow
def test_a_privileged_daemon_warns_once_and_delivers_the_rest(daemon, volume, tmp_path):
    (volume / "bob").chmod(0o700)
    link(volume / "logs/alices", volume / "bob", owner=ALICE)
    link(volume / "logs/bobs", volume / "bob/run", owner=BOB)
    tbwatch = daemon("--sink=jsonl:rows.jsonl", volume / "logs")
    tbwatch.until_scanned()
    assert (tbwatch.stop().status, tbwatch.problems()) == (0, ["link_skipped"])
    assert tbwatch.logs("link_skipped")[0]["path"] == f"{volume}/logs/alices"
    assert Counter(row["run"] for row in jsonl_rows(tmp_path / "rows.jsonl")) == {"own": 2, "bobs": 3}
