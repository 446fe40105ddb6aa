"""Scores of models on labelled images, as findings and report sections."""
