"""What an inspection finds. The fields' names are the keys of `--json`, and so are promised."""

from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher

LISTED = 100  # Of a run's restarts and of a file's findings. The rest are only counted.
_NEAR_MATCHES = 5
_NEAR_ENOUGH = 0.6


@dataclass
class Scalars:
    """The points of one tag in one run."""

    tag: str
    min_step: int
    max_step: int
    last_step: int  # That of its latest value.
    count: int = 0
    steps_back: int = 0
    steps_repeated: int = 0
    nan: int = 0
    infinite: int = 0
    first_nonfinite_step: int | None = None


@dataclass
class NonScalars:
    """The values of one tag and kind that no sink gets as points, and where the first is."""

    tag: str
    kind: str
    reason: str
    file: str
    offset: int
    min_step: int
    max_step: int
    count: int = 0


@dataclass
class Restart:
    """Where the first of `tag_count` tags went back."""

    kind: str  # `new_file`, or `rollback` within one.
    file: str
    offset: int
    tag: str
    from_step: int
    to_step: int
    tag_count: int = 1


@dataclass
class FileFinding:
    event: str
    message: str
    offset: int | None = None
    size: int | None = None


@dataclass
class InspectedFile:
    name: str
    size: int
    scalar_count: int = 0
    problem_count: int = 0
    problems: list[FileFinding] = field(default_factory=list)

    def note(self, finding: FileFinding) -> None:
        self.problem_count += 1
        if len(self.problems) < LISTED:
            self.problems.append(finding)


@dataclass
class InspectedRun:
    run: str
    step: int | None
    files: list[InspectedFile]
    scalars: list[Scalars]
    non_scalars: list[NonScalars]
    restart_count: int
    restarts: list[Restart]


@dataclass
class PathFinding:
    """One that belongs to no file that was read."""

    path: str
    event: str
    message: str


@dataclass
class Totals:
    runs: int = 0
    files: int = 0
    bytes: int = 0
    scalars: int = 0
    non_scalars: int = 0
    problems: int = 0
    damaged_bytes: int = 0
    unreadable: int = 0


@dataclass
class Answer:
    """What became of the tag that the user asked about."""

    name: str
    runs: int = 0
    scalars: int = 0
    non_scalars: int = 0
    near: list[str] = field(default_factory=list)

    def narrow(self, run: InspectedRun) -> InspectedRun | None:
        """Adds the run to the answer. None if it has neither the tag nor a finding that could hide it."""
        scalars = [found for found in run.scalars if found.tag == self.name]
        non_scalars = [found for found in run.non_scalars if found.tag == self.name]
        self.runs += bool(scalars or non_scalars)
        self.scalars += sum(found.count for found in scalars)
        self.non_scalars += sum(found.count for found in non_scalars)
        tags = {*self.near, *(found.tag for found in run.scalars), *(found.tag for found in run.non_scalars)}
        ranked = sorted((-_likeness(self.name, tag), tag) for tag in tags - {self.name})
        self.near = [tag for score, tag in ranked[:_NEAR_MATCHES] if -score >= _NEAR_ENOUGH]
        if scalars or non_scalars or any(file.problem_count for file in run.files):
            return replace(run, scalars=scalars, non_scalars=non_scalars)
        return None


def _likeness(asked: str, tag: str) -> float:
    """Writers put prefixes and suffixes on tags, so one name within the other is always near."""
    asked, tag = asked.casefold(), tag.casefold()
    is_part = asked in tag or (len(tag) > 2 and tag in asked)
    return SequenceMatcher(None, asked, tag).ratio() + is_part
