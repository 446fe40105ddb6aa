"""The one shape in which every check and training run states a result."""

from pydantic import JsonValue, field_validator

from evenhand.core.estimate import Estimate
from evenhand.core.record import Record
from evenhand.core.taxonomy import KINDS
from evenhand.core.verdict import Verdict


class Finding(Record):
    """One verdict on one kind of bias, with its evidence."""

    kind: str
    """`<stage>.<name>`, a key of the taxonomy."""
    verdict: Verdict
    summary: str
    """The result in plain words. For `not_assessed`, what the check needs."""
    estimate: Estimate
    """The interval is corrected for the number of comparisons in the report."""
    measure: str | None = None
    """Which measure, where the kind has several."""
    attribute: str | None = None
    group: str | None = None
    reference: str | None = None
    feature: str | None = None
    model: str | None = None
    """Which model, where a report compares several."""
    positive: str | None = None
    """The class counted as positive, where a label has more than two."""
    neutral: float | None = None
    tolerance: float | None = None
    rows_to_settle: int | None = None
    """For `inconclusive`: about how many more rows would give a verdict."""
    remedy: str | None = None
    """What to try, in words."""
    command: str | None = None
    """A command that tries the remedy."""
    intended: str | None = None
    """The user's reason, where they marked this bias as intended."""
    details: dict[str, JsonValue] = {}

    @field_validator("kind")
    @classmethod
    def _kind_is_in_the_taxonomy(cls, kind: str) -> str:
        if kind not in KINDS:
            raise ValueError(f"{kind!r} is not a kind of the taxonomy")
        return kind
