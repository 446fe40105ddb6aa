"""The checks whose table is not the training data: a reference list, or one row per rating."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from evenhand.checks.data.annotators.check import annotators
from evenhand.checks.world.coverage import coverage
from evenhand.core.errors import EvenhandError
from evenhand.core.progress import log
from evenhand.core.report import Report
from evenhand.tables.groups import MISSING_GROUP
from evenhand.tables.labels import class_key, listing
from evenhand.tables.numbers import parse_number
from evenhand.tables.options import ReadOptions
from evenhand.tables.writing import write_csv
from evenhand.workflows.checks.options import AnnotatorOptions, CoverageOptions
from evenhand.workflows.checks.sample import Checked, Sample


def check_coverage(
    table: Any,
    options: CoverageOptions,
    reading: ReadOptions,
    collection_reading: ReadOptions | None = None,
) -> Checked:
    listed = Sample(table, [*options.groups, options.key], reading)
    samples = [listed]
    if options.key:
        samples.append(Sample(options.collection, [options.key], collection_reading))
        covered = _found_in(listed, samples[1], options.key)
    else:
        covered = listed.yes_or_no(str(options.covered))
    evidence = coverage.evidence(
        covered,
        listed.groups(options.groups),
        reference=listed.references(options.groups, options.reference),
        tolerance=options.tolerance,
    )
    return Checked(evidence, samples)


def _found_in(listed: Sample, collection: Sample, key: str) -> Any:
    wanted = listed.table.text(key).tolist()
    held = set(collection.table.text(key).tolist()) - {""}
    if "" in wanted or len(set(wanted)) < len(wanted):
        raise EvenhandError(
            f"Column {key!r} of {listed.table.name} has blanks or repeats. The reference list "
            "needs one row for each entry."
        )
    strangers = held.difference(wanted)
    if strangers == held:
        raise EvenhandError(
            f"No {key} of {collection.table.name} is on the reference list, where they look like "
            f"{wanted[0]!r}. Spell them alike in both."
        )
    if strangers:
        listed.note(
            f"{len(strangers):,} values of {key} in {collection.table.name} are not on the list, "
            f"such as {min(strangers)!r}. If they are spelled otherwise there, coverage is too low."
        )
    return np.array([value in held for value in wanted])


def check_annotators(table: Any, options: AnnotatorOptions, reading: ReadOptions) -> Checked:
    specs = [*options.rater_groups, *options.item_groups]
    roles = [options.item, options.rater, options.rating, options.truth, *specs]
    sample = Sample(table, roles, reading)
    on_a_scale = sample.table.is_numeric(options.rating) and not options.nominal
    if not on_a_scale and not options.nominal:
        _refuse_words_on_a_scale(sample.table.classes(options.rating).classes, options.rating)
    spelling: dict[str, str] = {}

    def ratings(name: str) -> Any:
        if on_a_scale:
            return sample.table.numbers(name)
        found = sample.table.classes(name)
        names = [spelling.setdefault(class_key(text), text) for text in found.classes]
        return np.array([*names, None], object)[found.codes]

    def groups(chosen: tuple[str, ...]) -> dict[str, Any]:
        found = sample.groups(chosen)
        return {name: np.where(rows == MISSING_GROUP, None, rows) for name, rows in found.items()}

    evidence = annotators.evidence(
        sample.table.text(options.item),
        sample.table.text(options.rater),
        ratings(options.rating),
        rater_groups=groups(options.rater_groups),
        item_groups=groups(options.item_groups),
        truth=ratings(options.truth) if options.truth else None,
        reference=sample.references(specs, options.reference),
        tolerance=options.tolerance,
    )
    return Checked(evidence, [sample])


def _refuse_words_on_a_scale(values: Sequence[str], name: str) -> None:
    """One "skip" would otherwise turn the whole scale into classes with no order."""
    words = [value for value in values if parse_number(value) is None]
    if words and len(values) - len(words) >= 2:
        raise EvenhandError(
            f"Column {name!r} holds numbers, and also {listing(words)}. Name what is no rating "
            "with --missing, or treat every value as a class with --nominal."
        )


def write_consensus(report: Report, path: Path, options: AnnotatorOptions) -> None:
    metrics: Any = report.metrics["annotators"]
    if "consensus" not in metrics:
        raise EvenhandError("The ratings take too many values for a consensus. Round them first.")
    labels = metrics["consensus"]
    write_csv(path, {options.item: labels.keys(), options.rating: labels.values()})
    log.info("Wrote %s", path)
