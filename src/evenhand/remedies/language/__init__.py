"""Remedies for word vectors, corpora and predictions that amplify co-occurrence."""

from evenhand.remedies.language.calibration import CalibratedPredictions, rba
from evenhand.remedies.language.debiasing import DebiasedVectors, hard_debias
from evenhand.remedies.language.ranking import DocumentRanking, rank_documents

__all__ = [
    "CalibratedPredictions",
    "DebiasedVectors",
    "DocumentRanking",
    "hard_debias",
    "rank_documents",
    "rba",
]
