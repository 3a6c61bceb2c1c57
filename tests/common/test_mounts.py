"""Which paths lie on a local disk."""

import os

from tbwatch.common import mounts


def test_the_nearest_mount_decides_and_an_unknown_kind_is_not_local(monkeypatch):
    table = {"/": "ext4", "/h": "nfs4", "/h/scratch": "xfs", "/lus": "lustre", "/new": "somefs"}
    monkeypatch.setattr(mounts, "_kinds_by_mount_point", lambda: table)
    monkeypatch.setattr(os.path, "realpath", str)
    paths = ["/a.db", "/h/a.db", "/h2/a.db", "/h/scratch/x/a.db", "/lus/a.db", "/new/a.db"]
    assert [path for path in paths if mounts.is_on_local_disk(path)] == [
        "/a.db",
        "/h2/a.db",
        "/h/scratch/x/a.db",
    ]
