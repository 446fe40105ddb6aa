"""Results as plain data, the taxonomy, errors and intervals. Imports nothing else of ours."""
