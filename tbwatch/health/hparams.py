"""One source's hyperparameters: gathers what its files give, and publishes each run's when they change."""

from collections import defaultdict, deque
from collections.abc import Iterable
from functools import partial

from tbwatch.analysis.case import Case
from tbwatch.analysis.hparams import Combined, combine
from tbwatch.common.text import as_unicode
from tbwatch.events.hparams import in_events
from tbwatch.health.config_files import ConfigFiles, Found, warn
from tbwatch.health.database import HealthDatabase
from tbwatch.health.docket import Docket
from tbwatch.health.hparams_tables import FileConfigs, HparamsTables, Standing
from tbwatch.model import Config, parent, possible_owner, run_name
from tbwatch.storage.names import is_event_file

_MOST_KEYS = 10_000  # In one event file, which may log new ones for ever.


class HparamsBook:
    """They are kept on disk, not in memory. Only `hear_events` is for other threads."""

    def __init__(self, docket: Docket, database: HealthDatabase) -> None:
        self._docket, self._tables = docket, HparamsTables(database, docket.scanner.settings.name)
        self._heard: deque[Found] = deque()
        if not docket.scanner.settings.hparams:
            self._tables.clear()
        known = self._tables.known()
        self.folders = known.folders
        self._stale = known.uncombined
        self._below: defaultdict[str, set[str]] = defaultdict(set)  # The runs that may be each one's folders.
        self._note_runs([*docket.cases, *(run_name(parent(path)) for path in known.versions)])
        own = {path: version for path, version in known.versions.items() if not self._is_followed(path)}
        self.files = ConfigFiles(docket.scanner, own, self._heard.append)

    def hear_events(self, path: str, head: bytes, events: list[bytes]) -> None:
        if self._docket.scanner.settings.hparams and (
            configs := in_events(events, partial(self._warn, path))
        ):
            self._heard.append(Found(path, head.hex(), configs))

    def save(self) -> None:
        """Before the judge's cursors pass what was heard. Raises StateError."""
        heard = [self._heard[index] for index in range(len(self._heard))]
        files: dict[str, FileConfigs] = {}
        for found in heard:
            saved = self._tables.configs_of(run_name(parent(found.path)))
            before = files.get(found.path) or saved.get(found.path)
            files[found.path] = self._with(before, found)
        if files:
            self._tables.save_configs(files)
        for _ in heard:
            self._heard.popleft()
        self._note_stale(run_name(parent(path)) for path in files)

    def publish(self) -> None:
        """After a judging, those of the runs that are read. Raises StateError."""
        docket, unread = self._docket, self.files.unread_runs  # First: what is read by now has been heard.
        self.save()
        touched, docket.touched = docket.touched, set()
        self._note_stale(touched)
        changes: dict[str, Standing | None] = {}
        for top in {self._top_of(run) for run in self._stale}:
            family = self._family_of(top)
            if all(run not in unread and docket.is_read(run) for run in family):
                changes |= self._combine(family)
        if not changes:
            return
        self._tables.save_hparams(changes)
        self._stale -= changes.keys()
        self.folders = self.folders.difference(changes).union(
            folder for each in changes.values() if each for folder in each.hparams.folders
        )

    def _with(self, before: FileConfigs | None, found: Found) -> FileConfigs:
        """One config for each tag. Each is at the time of its last event."""
        earlier = before.configs if before and before.version == found.version else []
        by_tag = {config.tag: config for config in earlier}
        for config in found.configs:
            values = {**by_tag[config.tag].values, **config.values} if config.tag in by_tag else config.values
            by_tag[config.tag] = config._replace(values=values)
        if sum(len(config.values) for config in by_tag.values()) <= _MOST_KEYS:
            return FileConfigs(found.version, list(by_tag.values()))
        self._warn(found.path, f"It names over {_MOST_KEYS:,} hyperparameters. The later ones are left out.")
        return FileConfigs(found.version, earlier)

    def _warn(self, path: str, fault: str) -> None:
        """Once for a file, which may log the same fault at every step."""
        if self._docket.scanner.finding_log.is_first(path, "hparams_unreadable", ""):
            warn(self._docket.scanner, path, fault)

    def _combine(self, family: list[str]) -> dict[str, Standing | None]:
        """None for a run that the sinks are not to hear of."""
        cases = {run: case for run in family if (case := self._docket.present(run))}
        configs = {run: self._configs_of(run) for run in family if run in cases or run != family[0]}
        apart = {
            run
            for run, case in cases.items()
            if case.outline.writes > 1 or _was_deleted_before(case, cases.get(possible_owner(run) or ""))
        }
        changes: dict[str, Standing | None] = dict.fromkeys(family)
        combined = combine(configs, apart)
        for run, case in cases.items():
            own, outline = combined.get(run, Combined({}, 0.0)), case.outline
            changes[run] = Standing(own._replace(wall_time=own.wall_time or outline.began), outline.start)
        return changes

    def _configs_of(self, run: str) -> list[Config]:
        """Not those of event files that the run has lost, as to `rm -rf` and a new start."""
        case, configs = self._docket.cases.get(run), []
        for path, own in self._tables.configs_of(run).items():
            if not (case and is_event_file(name := _name(path)) and name not in case.files):
                configs += own.configs
        return configs

    def _is_followed(self, path: str) -> bool:
        """Whether it is an event file whose configs come with its points."""
        runs = self._docket.scanner.settings.selection.runs
        return is_event_file(_name(path)) and runs.admits(run_name(parent(path)))

    def _note_stale(self, runs: Iterable[str]) -> None:
        self._stale |= (runs := set(runs))
        self._note_runs(runs)

    def _note_runs(self, runs: Iterable[str]) -> None:
        for run in runs:
            if owner := possible_owner(run):
                self._below[owner].add(run)

    def _top_of(self, run: str) -> str:
        while (owner := possible_owner(run)) and owner in self._docket.cases:
            run = owner
        return run

    def _family_of(self, top: str) -> list[str]:
        below = self._below.get(top, ()) if top in self._docket.cases else ()
        return [top, *(run for each in below for run in self._family_of(each))]


def _was_deleted_before(folder: Case, owner: Case | None) -> bool:
    """As by `rm -rf` and a new start."""
    began = (file.began for file in owner.files.values()) if owner else ()
    return folder.is_gone and folder.outline.paused < min(began, default=0.0)


def _name(path: str) -> str:
    return as_unicode(path.rpartition("/")[2])
