"""Labelled images from folders, manifests and data sets, and their decoded cache."""
