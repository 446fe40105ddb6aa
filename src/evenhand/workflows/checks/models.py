"""The checks that involve a model: inherited, learning, uncertainty and causal."""

from typing import Any

import numpy as np

from evenhand.checks.data.inherited import inherited
from evenhand.checks.learning.choices import learning_choices
from evenhand.checks.learning.uncertainty import turned_away
from evenhand.checks.model.causal import causal_error_rates
from evenhand.core.errors import EvenhandError
from evenhand.tables.labels import class_key, listing
from evenhand.tables.options import ReadOptions
from evenhand.workflows.checks.options import (
    CausalOptions,
    InheritedOptions,
    LearningOptions,
    UncertaintyOptions,
)
from evenhand.workflows.checks.sample import Checked, Sample, as_floats


def check_inherited(table: Any, options: InheritedOptions, reading: ReadOptions) -> Checked:
    roles = [*options.groups, options.label, options.prediction, options.score, options.truth]
    sample = Sample(table, roles, reading)
    name, value = sample.split(options.upstream)

    def read(column: str) -> Any:
        if not value and sample.table.is_numeric(column):
            return sample.table.numbers(column)
        return sample.yes_or_no(f"{column}={value}" if value else column)

    named = options.label and options.prediction
    labels = sample.labels(str(options.label), options.positive) if named else None
    others = {n: v for n, v in sample.features(options, [name]).items() if n != name}
    if options.has_decisions:
        sample.note(f"Taken as the final model's other inputs: {', '.join(others) or 'none'}.")
    evidence = inherited.evidence(
        read(name),
        sample.groups(options.groups),
        truth=read(options.truth) if options.truth else None,
        predictions=sample.decisions(options, labels, options.positive),
        features=others,
        name=options.upstream,
        reference=sample.references(options.groups, options.reference),
        seed=options.seed,
        tolerance=options.tolerance,
    )
    return Checked(evidence, [sample])


def check_learning(table: Any, options: LearningOptions, reading: ReadOptions) -> Checked:
    sample = Sample(table, [options.label, *options.groups], reading)
    features = sample.features(options)
    sample.note(f"The learners read: {', '.join(features)}.")
    evidence = learning_choices.evidence(
        features,
        as_floats(sample.labels(options.label, options.positive, may_choose=True)),
        sample.groups(options.groups),
        seeds=options.seeds,
        reference=sample.references(options.groups, options.reference),
        seed=options.seed,
        tolerance=options.tolerance,
    )
    return Checked(evidence, [sample])


def check_uncertainty(table: Any, options: UncertaintyOptions, reading: ReadOptions) -> Checked:
    about = [*options.groups, options.label]
    if options.groups_from:
        sample = Sample(table, [options.confidence, options.key], reading)
        people = Sample(options.groups_from, [*about, options.key])
        rows = _matching_rows(sample, people, options.key)
    else:
        sample = people = Sample(table, [options.confidence, *about], reading)
        rows = np.arange(len(sample.table))
    correct = None
    if options.label:
        true, predicted = (
            _class_keys(people, options.label),
            _class_keys(sample, options.prediction),
        )
        if not (set(true) & set(predicted)) - {""}:
            raise EvenhandError(
                f"{options.label!r} holds {listing(sorted(set(true)))}, and {options.prediction!r} "
                f"{listing(sorted(set(predicted)))}. Write both with the same classes."
            )
        correct = np.where((true[rows] == "") | (predicted == ""), np.nan, true[rows] == predicted)
    evidence = turned_away.evidence(
        sample.table.numbers(options.confidence),
        {name: values[rows] for name, values in people.groups(options.groups).items()},
        threshold=options.threshold,
        correct=correct,
        reference=people.references(options.groups, options.reference),
        tolerance=options.tolerance,
    )
    return Checked(evidence, [sample, people])


def _class_keys(sample: Sample, name: str) -> Any:
    found = sample.table.classes(name)
    return np.array([*map(class_key, found.classes), ""], object)[found.codes]


def _matching_rows(sample: Sample, people: Sample, key: str) -> Any:
    position: dict[str, int] = {}
    for row, value in enumerate(people.table.text(key)):
        if position.setdefault(value, row) != row:
            raise EvenhandError(
                f"The {key} {value!r} occurs twice in {people.table.name}, the second time on "
                f"{people.table.line(row)}. Keep one row for each."
            )
    wanted = sample.table.text(key)
    if absent := [value for value in wanted if value not in position]:
        raise EvenhandError(
            f"{len(absent):,} values of {key} in {sample.table.name} are not in "
            f"{people.table.name}, such as {absent[0]!r}. There they look like "
            f"{next(iter(position))!r}."
        )
    return np.array([position[value] for value in wanted])


def check_causal(table: Any, options: CausalOptions, reading: ReadOptions) -> Checked:
    roles = [options.label, *options.groups, options.prediction, options.score]
    sample = Sample(table, [*roles, *options.mediators, *options.confounders], reading)
    labels = sample.labels(options.label, options.positive)
    if unlisted := sample.spare_columns():
        sample.note(
            f"The causal graph leaves out {listing(unlisted)}. If the model reads any of these, "
            "their share of the gap is counted as direct."
        )
    evidence = causal_error_rates.evidence(
        as_floats(labels),
        np.asarray(sample.decisions(options, labels)),
        sample.groups(options.groups),
        mediators=sample.columns(options.mediators),
        confounders=sample.columns(options.confounders),
        graph=options.graph,
        reference=sample.references(options.groups, options.reference),
        seed=options.seed,
        tolerance=options.tolerance,
    )
    return Checked(evidence, [sample])
