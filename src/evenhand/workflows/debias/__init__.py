"""Train an image classifier, find and remove its shortcut, and store the run."""

from evenhand.workflows.debias.steps import debias

__all__ = ["debias"]
