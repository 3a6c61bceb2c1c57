"""What an inspection finds. The fields' names are the keys of `--json`, and so are promised."""

from dataclasses import dataclass, field

LISTED = 100  # Of a run's restarts and of a file's problems. The rest are only counted.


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
class Problem:
    event: str
    message: str
    offset: int | None = None
    size: int | None = None


@dataclass
class File:
    name: str
    size: int
    scalar_count: int = 0
    problem_count: int = 0
    problems: list[Problem] = field(default_factory=list)

    def note(self, problem: Problem) -> None:
        self.problem_count += 1
        if len(self.problems) < LISTED:
            self.problems.append(problem)


@dataclass
class Run:
    run: str
    step: int | None
    files: list[File]
    scalars: list[Scalars]
    non_scalars: list[NonScalars]
    restart_count: int
    restarts: list[Restart]


@dataclass
class PathProblem:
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
