"""The checks of corpora, word vectors and text models, from files to a report."""
