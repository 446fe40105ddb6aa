"""What a remedy raises."""

from evenhand.core.errors import EvenhandError


class RemedyError(EvenhandError, ValueError):
    """A remedy cannot be fitted or applied. scikit-learn expects a `ValueError` for that."""


class WeakRuleWarning(UserWarning):
    """A rule meets its limit, at the price of most of the model's skill."""
