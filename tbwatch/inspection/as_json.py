"""An inspection as one JSON object, a run to a line."""

import json
from collections.abc import Iterator

from tbwatch.inspection.survey import Survey

VERSION = 1  # Keys may be added within a version.


def as_json(survey: Survey) -> Iterator[str]:
    yield f'{{"version": {VERSION}, "path": {_dump(survey.path)}, "runs": ['
    for index, run in enumerate(survey.runs()):
        yield f"{',' if index else ' '}{_dump(run)}"
    ending = {"problems": survey.problems, "totals": survey.totals, "tag": survey.answer}
    yield f"], {_dump(ending).removeprefix('{')}"


def _dump(value: object) -> str:
    return json.dumps(value, default=vars)
