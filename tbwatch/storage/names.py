"""Which names are event files, and which directories are worth entering."""

from tbwatch.model import run_name
from tbwatch.selection import Globs

MARK = "tfevents"  # Nothing else in an event file's name can be relied on.
UNFINISHED = ".tbwatch-unfinished-"  # Starts the name of a file that a sink is writing.

_WORKING_COPIES = (".partial", ".gstmp", ".tmp", ".new", ".bak", ".orig", "~")
_MARKERS = (".profile-empty", ".sagemaker-uploaded", "_$folder$")  # They hold no scalars.
_IGNORED_ENDINGS = _WORKING_COPIES + _MARKERS
_IGNORED_DIRECTORIES = frozenset({".tmpcompose", ".~tmp~", ".rsync-partial", ".git", "lost+found"})


def is_event_file(name: str) -> bool:
    return MARK in name and not name.startswith(".") and not name.endswith(_IGNORED_ENDINGS)


def is_worth_listing(directory: str, runs: Globs) -> bool:
    if not _IGNORED_DIRECTORIES.isdisjoint(directory.split("/")):
        return False
    if not (runs.include or runs.exclude):
        return True
    run = run_name(directory)  # Whatever its shard: all walk alike, and so give a linked directory one name.
    return not directory or runs.matches(run) or runs.may_admit_below(run)
