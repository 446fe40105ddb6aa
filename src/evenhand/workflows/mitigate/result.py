"""Everything that `mitigate` found, for the report to tell."""

from dataclasses import dataclass
from functools import cached_property

from evenhand.remedies.rule import SavedRemedy
from evenhand.workflows.mitigate.candidates import NONE, Fitting
from evenhand.workflows.mitigate.effects import Effect, effects
from evenhand.workflows.mitigate.outcome import Outcome
from evenhand.workflows.mitigate.trials import Choice


@dataclass(frozen=True)
class Result:
    fitting: Fitting
    remedies: dict[str, SavedRemedy]
    failures: dict[str, str]
    choice: Choice
    held_out: dict[str, Outcome]

    @property
    def remedy(self) -> SavedRemedy:
        return self.remedies[self.choice.method]

    @property
    def before(self) -> Outcome:
        return self.held_out[NONE]

    @property
    def after(self) -> Outcome:
        return self.held_out[self.choice.method]

    @property
    def changed(self) -> bool:
        return self.choice.method != NONE

    @cached_property
    def effects(self) -> list[Effect]:
        return effects(self.before, self.after) if self.changed else []

    def needs(self, method: str) -> str:
        """What a remedy's decisions depend on, besides the features or the score."""
        remedy, features = self.remedies[method], self.fitting.features
        needs = ["group"] * bool(remedy.thresholds or (features and features.include_group))
        return " and ".join(needs + ["a random draw"] * remedy.randomized)
