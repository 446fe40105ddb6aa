"""The error that a remedy raises."""

from evenhand.core.errors import EvenhandError


class RemedyError(EvenhandError, ValueError):
    """A remedy cannot be fitted or applied. scikit-learn expects a `ValueError` for that."""
