"""Annotator bias: agreement, and the lean of each rater and of groups of raters."""
