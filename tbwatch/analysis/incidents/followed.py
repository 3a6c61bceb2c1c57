"""Which of a run's tags have their curves followed. Their number is bounded, however many the run has."""

from dataclasses import dataclass, field

from tbwatch.analysis.incidents.tags import Meaning, Role

MOST_LOSSES = 8  # For training, and as many for evaluation.


@dataclass(slots=True)
class Followed:
    training: dict[str, str] = field(default_factory=dict)  # Each tag's term.
    evaluation: dict[str, str] = field(default_factory=dict)
    learning_rate: str | None = None
    shown: list[str] = field(default_factory=list)  # That it is a GAN, or reinforcement learning.

    def __contains__(self, tag: str) -> bool:
        return tag in self.training or tag in self.evaluation or tag == self.learning_rate

    def is_changed_by(self, tag: str, meaning: Meaning) -> bool:
        return self._is_news(meaning) or (tag not in self and self._has_room(meaning))

    def admit(self, tag: str, meaning: Meaning) -> None:
        if self._is_news(meaning):
            self.shown.append(meaning.shows)
        if not self._has_room(meaning):
            return
        if meaning.role is Role.LEARNING_RATE:
            self.learning_rate = tag
            return
        losses = self._losses(meaning)
        if not meaning.term and "" not in losses.values():
            losses.clear()
        losses[tag] = meaning.term

    def partner(self, tag: str) -> str | None:
        """The training loss that an evaluation loss is compared with."""
        alike = (each for each, term in self.training.items() if term == self.evaluation[tag])
        return next(alike, next(iter(self.training), None))

    def _is_news(self, meaning: Meaning) -> bool:
        return bool(meaning.shows) and meaning.shows not in self.shown

    def _has_room(self, meaning: Meaning) -> bool:
        if meaning.role is Role.LEARNING_RATE:
            return self.learning_rate is None
        if meaning.role not in (Role.TRAINING, Role.EVALUATION) or meaning.may_rise:
            return False
        # Terms trade off against each other, so they count only in a run that does not log their sum.
        losses = self._losses(meaning)
        if "" in losses.values():
            return not meaning.term and len(losses) < MOST_LOSSES
        return not meaning.term or len(losses) < MOST_LOSSES

    def _losses(self, meaning: Meaning) -> dict[str, str]:
        return self.training if meaning.role is Role.TRAINING else self.evaluation
