"""Biases seen in a model's decisions."""
