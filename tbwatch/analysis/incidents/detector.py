"""One run's incidents."""

from math import isfinite
from typing import Any

from tbwatch.analysis.curves import is_date
from tbwatch.analysis.incidents.tags import words
from tbwatch.model import Batch
from tbwatch.verdict import Incident, Kind


class Detector:
    def __init__(self, loss_tags: tuple[str, ...] = (), saved: Any = None) -> None:
        self.incidents: list[Incident] = [Incident(Kind(kind), *rest) for kind, *rest in saved or ()]

    def add(self, batch: Batch) -> None:
        if self.incidents or isfinite(sum(batch.value)):
            return
        for index, step, time, value in zip(
            batch.tag_index, batch.step, batch.wall_time, batch.value, strict=True
        ):
            tag = batch.tags[index]
            if not isfinite(value) and {"loss", "norm"} & set(words(tag)):
                message = f"{tag} became NaN at step {step:,}."
                self.incidents.append(
                    Incident(Kind.NONFINITE, tag, step, message, time if is_date(time) else None)
                )
                return

    def save(self) -> object:
        return [list(incident) for incident in self.incidents]
