"""The checks of the taxonomy, run on files."""
