"""A number with its interval."""

from typing import Self

from pydantic import model_validator

from evenhand.core.record import Number, Record


class Estimate(Record):
    """A measured value and its interval. An undefined value is `None`, and `reason` says why."""

    value: float | None
    low: float | None = None
    high: float | None = None
    numerator: Number | None = None
    denominator: Number | None = None
    reason: str | None = None

    @classmethod
    def undefined(cls, reason: str) -> Self:
        return cls(value=None, reason=reason)

    @model_validator(mode="after")
    def _undefined_has_a_reason(self) -> Self:
        if self.value is None and not self.reason:
            raise ValueError("an undefined estimate needs a reason")
        return self
