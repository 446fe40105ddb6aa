"""Biases of the world that the data describes."""
