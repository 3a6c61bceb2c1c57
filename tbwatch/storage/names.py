"""Which names are event files or configs, and which directories are worth entering."""

from tbwatch.model import possible_owner, run_name
from tbwatch.selection import Globs

MARK = "tfevents"  # Nothing else in an event file's name can be relied on.
CONFIG_FILES = ("hparams.yaml", "args.yaml", "params.json")  # Of Lightning, Ultralytics and Ray.
UNFINISHED = ".tbwatch-unfinished-"  # Starts the name of a file that a sink is writing.

_WORKING_COPIES = (".partial", ".gstmp", ".tmp", ".new", ".bak", ".orig", "~")
_MARKERS = (".profile-empty", ".sagemaker-uploaded", "_$folder$")  # They hold no scalars.
_IGNORED_ENDINGS = _WORKING_COPIES + _MARKERS
_IGNORED_DIRECTORIES = frozenset({".tmpcompose", ".~tmp~", ".rsync-partial", ".git", "lost+found"})


def is_event_file(name: str) -> bool:
    return MARK in name and not name.startswith(".") and not name.endswith(_IGNORED_ENDINGS)


def is_config(directory: str, name: str, runs: Globs) -> bool:
    """Whether it may hold a wanted run's hyperparameters, and is no event file that is read for points."""
    if name in CONFIG_FILES:
        return runs.admits(run_name(directory))
    # A folder of `add_hparams` may fall to another shard than its run.
    owner = runs.shard and is_event_file(name) and possible_owner(run := run_name(directory))
    return bool(owner and runs.admits(owner) and runs.matches(run) and not runs.admits(run))


def is_worth_listing(directory: str, runs: Globs) -> bool:
    if not _IGNORED_DIRECTORIES.isdisjoint(directory.split("/")):
        return False
    if not (runs.include or runs.exclude):
        return True
    run = run_name(directory)  # Whatever its shard: all walk alike, and so give a linked directory one name.
    return not directory or runs.matches(run) or runs.may_admit_below(run)
