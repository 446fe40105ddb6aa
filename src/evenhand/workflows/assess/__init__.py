"""Every check that a project's inputs allow, in one report."""

from evenhand.workflows.assess.steps import assess

__all__ = ["assess"]
