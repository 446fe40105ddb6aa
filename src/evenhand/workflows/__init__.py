"""One module per job, each readable from top to bottom."""
