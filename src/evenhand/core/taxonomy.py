"""The kinds of bias that a finding can be about (Hellström, Dignum and Bensch 2020)."""

from dataclasses import dataclass

STAGES = {"world": "World", "data": "Data", "learning": "Learning", "model": "Model"}


@dataclass(frozen=True)
class Kind:
    """`neutral` is the value that means no bias; `tolerance` is how far from it is accepted."""

    title: str
    neutral: float = 0.0
    tolerance: float = 0.05


KINDS = {
    "world.historical": Kind("Historical bias"),
    "world.cooccurrence": Kind("Co-occurrence bias"),
    "world.framing": Kind("Framing bias"),
    "world.epistemological": Kind("Epistemological bias"),
    "world.language": Kind("Language bias"),
    "world.coverage": Kind("Coverage bias"),
    "data.specification": Kind("Specification bias"),
    "data.proxy": Kind("Proxy feature", neutral=0.5, tolerance=0.1),
    "data.measurement": Kind("Measurement bias"),
    "data.sampling": Kind("Sampling bias"),
    "data.dataset": Kind("Data set bias", neutral=0.5, tolerance=0.1),
    "data.annotator": Kind("Annotator bias"),
    "data.inherited": Kind("Inherited bias"),
    "learning.inductive": Kind("Inductive bias"),
    "learning.hyperparameter": Kind("Hyper-parameter bias"),
    "learning.uncertainty": Kind("Uncertainty bias"),
    "model.omr": Kind("Overall misclassification rate"),
    "model.fpr": Kind("False positive rate"),
    "model.fnr": Kind("False negative rate"),
    "model.for": Kind("False omission rate"),
    "model.fdr": Kind("False discovery rate"),
    "model.equalized_odds": Kind("Equalized odds"),
    "model.equal_opportunity": Kind("Equal opportunity"),
    "model.demographic_parity": Kind("Demographic parity"),
    "model.calibration": Kind("Calibration"),
    "model.individual": Kind("Individual fairness"),
    "model.causal": Kind("Counterfactual error rate"),
    "model.shortcut": Kind("Shortcut"),
}
