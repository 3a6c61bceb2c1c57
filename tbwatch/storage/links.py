"""Where a path's symbolic links lead, and whether those who made them may read what is there.

tbwatch may have more rights than the users whose logs it reads, and a link must not lend them those.
"""

import errno
import os
import stat
import struct
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePath
from typing import NamedTuple

BARRED = (
    "A symbolic link leads to files that its owner may not read, so it is not followed there. "
    "Give that user access, or name the real directory as a source."
)

_MOST_LINKS = 40  # As in Linux.
_OPEN_FILES = "/proc/self/fd"
_HAS_OPEN_FILES = os.path.isdir(_OPEN_FILES)
_OWN_UID = os.geteuid() if hasattr(os, "geteuid") else 0
_TRUSTED = {0, _OWN_UID}
_READ, _ENTER = 4, 1
_ACL_USER, _ACL_OWNING_GROUP, _ACL_GROUP = 2, 4, 8


class User(NamedTuple):
    uid: int
    gid: int  # The link's. It stands in for the groups of a user whom this system does not know.
    is_typed: bool = False  # The link is in the path that tbwatch was given.


_STRANGER, _SELF = User(-1, -1), User(_OWN_UID, -1)


class Route(NamedTuple):
    real_path: str
    links: tuple[User, ...] = ()  # The owner of each link on the way.

    def to(self, path: str) -> "Route":
        """The route on to a path below this one. What is missing is taken as it is written."""
        real_path, links = self
        names = list(reversed(PurePath(path).parts))
        while names:
            step = os.path.normpath(os.path.join(real_path, names.pop()))
            if not os.path.islink(step):
                real_path = step
            elif len(links) >= _MOST_LINKS:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), step)
            else:
                status = os.lstat(step)
                links += (User(status.st_uid, status.st_gid),)
                names += reversed(PurePath(os.readlink(step)).parts)
        return Route(real_path, links)

    def child(self, name: str) -> "Route":
        """The same, with no look at the disk, for a name that is known to be no link."""
        return Route(f"{self.real_path.rstrip(os.sep)}{os.sep}{name}", self.links)

    def is_barred(self) -> bool:
        """A link that was typed is the choice of tbwatch's user, as far as that needs no privilege."""
        return any(
            not _may_read(user, self.real_path) and not (user.is_typed and _may_read(_SELF, self.real_path))
            for user in set(self.links)
            if user.uid not in _TRUSTED
        )


def typed_route(path: str) -> Route:
    real_path, links = Route("").to(path)
    return Route(real_path, tuple(user._replace(is_typed=True) for user in links))


def check_opened(descriptor: int, root: Route, path: str, plain_path: str) -> None:
    """A link can be put in a file's place at any time, so what was really opened is what counts."""
    opened = os.readlink(f"{_OPEN_FILES}/{descriptor}") if _HAS_OPEN_FILES else root.to(path).real_path
    if opened == plain_path and not root.links:
        return
    route = root.child(path) if opened == plain_path else root.to(path)
    if route.real_path != opened and os.fstat(descriptor).st_uid != _OWN_UID:
        route = Route(opened, (_STRANGER,))  # The way there has just changed, and anyone may have made it.
    if route.links and route.is_barred():
        raise PermissionError(BARRED)


def _may_read(user: User, real_path: str) -> bool:
    wanted = _READ | _ENTER if os.path.isdir(real_path) else _READ
    above = map(str, PurePath(real_path).parents)
    return _may(user, real_path, wanted) and all(_may(user, directory, _ENTER) for directory in above)


def _may(user: User, path: str, wanted: int) -> bool:
    """By the mode and the POSIX access control list, in the kernel's order."""
    status = os.stat(path)
    if status.st_uid == user.uid:  # An owner can give itself any right.
        return True
    mask = (status.st_mode & stat.S_IRWXG) >> 3  # With a list, the group's bits limit all its entries.
    entries = _access_list(path) or [(_ACL_OWNING_GROUP, mask, 0)]
    rights = [granted for kind, granted, id in entries if (kind, id) == (_ACL_USER, user.uid)]
    if not rights:
        groups = _groups_of(user)
        rights = [
            granted
            for kind, granted, id in entries
            if (kind == _ACL_GROUP and id in groups)
            or (kind == _ACL_OWNING_GROUP and status.st_gid in groups)
        ]
    return any(granted & wanted == wanted for granted in [each & mask for each in rights] or [status.st_mode])


def _access_list(path: str) -> Iterable[tuple[int, int, int]]:
    with suppress(OSError, AttributeError):  # It has none, or this is not Linux.
        return list(struct.iter_unpack("<HHI", os.getxattr(path, "system.posix_acl_access")[4:]))
    return []


def _groups_of(user: User) -> list[int]:
    import pwd  # Windows has none, and there every link is root's.

    if user == _SELF:
        return [os.getegid(), *os.getgroups()]
    try:
        account = pwd.getpwuid(user.uid)
    except KeyError:
        return [user.gid]
    return os.getgrouplist(account.pw_name, account.pw_gid)
