"""Biases that enter when data is specified, measured, sampled and labelled."""
