"""Corpora, word vectors and text models, as arrays and callables for the checks."""
