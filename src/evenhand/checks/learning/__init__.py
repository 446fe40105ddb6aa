"""Biases that the choice of model and settings brings."""
