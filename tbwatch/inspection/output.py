"""An inspection as JSON, or as lines for a terminal."""

import json
import textwrap
from collections.abc import Iterator, Sequence

from tbwatch.common.text import byte_size, counted, printable, tag_name
from tbwatch.inspection.results import (
    Answer,
    InspectedFile,
    InspectedRun,
    NonScalars,
    Restart,
    Scalars,
    Totals,
)
from tbwatch.inspection.survey import Survey

_JSON_VERSION = 1  # Keys may be added within a version.
_WIDTH = 110
_WIDEST_COLUMN = 48  # One very long tag does not push the other rows aside.
_SHOWN = 5  # Of a run's restarts and of a file's findings.


def as_json(survey: Survey) -> Iterator[str]:
    """One object, a run to a line."""
    yield f'{{"version": {_JSON_VERSION}, "path": {_dump(survey.path)}, "runs": ['
    for index, run in enumerate(survey.runs()):
        yield f"{',' if index else ' '}{_dump(run)}"
    ending = {"problems": survey.findings, "totals": survey.totals, "tag": survey.answer}
    yield f"], {_dump(ending).removeprefix('{')}"


def _dump(value: object) -> str:
    return json.dumps(value, default=vars)


def as_text(survey: Survey) -> Iterator[str]:
    return map(printable, _lines(survey))


def _lines(survey: Survey) -> Iterator[str]:
    for run in survey.runs():
        yield from _run(run)
        yield ""
    for finding in survey.findings:
        yield f"! {finding.event}: {finding.path}"
        yield from _wrapped(finding.message, "  ")
    if survey.findings:
        yield ""
    yield from _totals(survey.path, survey.totals)
    if survey.answer:
        yield from _answer(survey.answer, survey.totals)


def _run(run: InspectedRun) -> Iterator[str]:
    yield f"Run {run.run}" + ("" if run.step is None else f" (at step {run.step})")
    for file in run.files:
        yield from _file(file)
    if run.scalars:
        yield "  Scalars"
        yield from _table([(*_extent(found), _remarks(found)) for found in run.scalars])
    if run.non_scalars:
        yield "  Other values, which are not forwarded as scalars"
        yield from _table([(*_extent(found), f"{found.kind}: {found.reason}") for found in run.non_scalars])
    if run.restarts:
        yield "  Restarts: `curves` leaves out the points that they abandoned, and `scalars` keeps them"
    for restart in run.restarts[:_SHOWN]:
        yield f"    {_restart(restart)}"
    if run.restart_count > _SHOWN:
        yield f"    and {run.restart_count - _SHOWN:,} more"


def _restart(restart: Restart) -> str:
    others = f" (and {counted(restart.tag_count - 1, 'other tag')})" if restart.tag_count > 1 else ""
    place = f"at byte {restart.offset} of" if restart.kind == "rollback" else "with the new file"
    steps = f"from step {restart.from_step} back to {restart.to_step}"
    return f"'{restart.tag}'{others} {steps}, {place} {restart.file}"


def _file(file: InspectedFile) -> Iterator[str]:
    yield f"  File {file.name}: {byte_size(file.size)}, {counted(file.scalar_count, 'scalar')}"
    for finding in file.problems[:_SHOWN]:
        yield f"    ! {finding.event}" + ("" if finding.offset is None else f" at byte {finding.offset}")
        yield from _wrapped(finding.message, "      ")
    if file.problem_count > _SHOWN:
        yield f"    ! and {file.problem_count - _SHOWN:,} more; see --json"


def _extent(found: Scalars | NonScalars) -> tuple[str, str, str]:
    first, last = found.min_step, found.max_step
    steps = f"step {first}" if first == last else f"steps {first} to {last}"
    return printable(tag_name(found.tag)), f"{found.count:,}", steps


def _remarks(found: Scalars) -> str:
    nonfinite = {"NaN": found.nan, "infinite": found.infinite}
    remarks = []
    if amounts := " and ".join(f"{count:,} {name}" for name, count in nonfinite.items() if count):
        remarks.append(f"{amounts}, first at step {found.first_nonfinite_step}")
    if found.steps_back:
        remarks.append(f"goes back {counted(found.steps_back, 'time')}")
    if found.steps_repeated:
        remarks.append(f"repeats a step {counted(found.steps_repeated, 'time')}")
    return "; ".join(remarks)


def _table(rows: Sequence[tuple[str, str, str, str]]) -> Iterator[str]:
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*rows, strict=True)]
    for tag, count, steps, remark in rows:
        yield f"    {tag:{widths[0]}}  {count:>{widths[1]}}  {steps:{widths[2]}}  {remark}".rstrip()


def _totals(path: str, totals: Totals) -> Iterator[str]:
    yield (
        f"{path}: {counted(totals.runs, 'run')}, {counted(totals.files, 'file')}, {byte_size(totals.bytes)}, "
        f"{counted(totals.scalars, 'scalar')}, {counted(totals.non_scalars, 'other value')}."
    )
    if not totals.problems:
        yield "Nothing is wrong with the files."
        return
    damage = counted(totals.damaged_bytes, "damaged byte") if totals.damaged_bytes else "no damage"
    unread = f"; {counted(totals.unreadable, 'path')} could not be read" if totals.unreadable else ""
    yield f"{counted(totals.problems, 'problem')}, marked with !; {damage}{unread}."


def _answer(answer: Answer, totals: Totals) -> Iterator[str]:
    if answer.runs:
        yield (
            f"'{answer.name}' is in {answer.runs:,} of {counted(totals.runs, 'run')}, with "
            f"{counted(answer.scalars, 'scalar')} and {counted(answer.non_scalars, 'other value')}."
        )
    else:
        yield f"'{answer.name}' is in no run."
    if answer.near:
        yield "Similar tags: " + ", ".join(f"'{tag}'" for tag in answer.near)
    if answer.scalars:
        yield "If a sink lacks them, check its filters (--include-tag and the like) and `tbwatch status`."
    elif answer.runs:
        yield "Only scalars are forwarded. Log it as one number, with add_scalar or tf.summary.scalar."
    else:
        yield "If the name is right, its writer may not have flushed yet: some do only every two minutes."


def _wrapped(message: str, indent: str) -> list[str]:
    return textwrap.wrap(
        printable(message), _WIDTH, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )
