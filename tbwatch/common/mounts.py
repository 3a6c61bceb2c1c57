"""Tells a disk of this machine from a file system that others may share."""

import os
import re
import sys
from contextlib import suppress
from pathlib import PurePath

_LOCAL = {
    "apfs", "aufs", "bcachefs", "btrfs", "ecryptfs", "exfat", "ext2", "ext3", "ext4", "f2fs",
    "fuse.fuse-overlayfs", "fuseblk", "hfs", "jfs", "nilfs2", "ntfs", "ntfs3", "overlay", "ramfs", "refs",
    "reiserfs", "rootfs", "tmpfs", "ubifs", "ufs", "vfat", "xfs", "zfs",
}  # fmt: skip
# What a virtual machine or a sandbox sees of its host's disk.
_OF_THE_HOST = {"9p", "drvfs", "fakeowner", "fuse.grpcfuse", "prl_fs", "vboxsf", "virtiofs"}


def is_on_local_disk(path: str) -> bool:
    """False when unsure: clusters have too many kinds of network file system to list."""
    return _kind_of(path) in _LOCAL


def is_on_this_machine(path: str) -> bool:
    """Whether the same path means other files on another machine."""
    return _kind_of(path) in _LOCAL | _OF_THE_HOST


def _kind_of(path: str) -> str:
    place = PurePath(os.path.realpath(path))
    with suppress(OSError):
        kinds = _kinds_by_mount_point()
        return next((kinds[str(top)] for top in (place, *place.parents) if str(top) in kinds), "")
    return ""


def _kinds_by_mount_point() -> dict[str, str]:
    if sys.platform != "linux":
        import psutil  # It would add 5 MB to each sidecar, so Linux is asked directly.

        parts = psutil.disk_partitions(all=True)
        return {part.mountpoint: "" if "remote" in part.opts else part.fstype.lower() for part in parts}
    with open("/proc/self/mounts", "rb") as table:
        rows = [os.fsdecode(line).split(" ") for line in table]
    return {re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), row[1]): row[2] for row in rows}
