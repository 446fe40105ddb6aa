"""Whether a source of bias feeds a model's gaps: refit with it removed, and compare."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from evenhand.checks.evidence import Check, Claim, Evidence, verdict_chart, who
from evenhand.checks.inputs import Columns, Floats, Grouping, groupings, yes_or_no
from evenhand.checks.learning.trials import RATES, Trials, Variant, every_gap
from evenhand.core.blocks import Block, Cell, Column, Table, Text
from evenhand.core.finding import Finding

BASELINE = "as it is"


@dataclass(frozen=True)
class Repair:
    """One change to the training data, aimed at one kind of bias."""

    kind: str
    title: str
    """Completes "Refitted ...": "without relationship"."""
    without: tuple[str, ...] = ()
    weights: Floats | None = None
    labels: Floats | None = None
    attribute: str | None = None
    """The only attribute whose gaps it is meant to move, if there is one."""


@Check
def refits(
    features: Columns,
    labels: ArrayLike,
    groups: Columns | ArrayLike,
    repairs: Sequence[Repair],
    *,
    predictions: ArrayLike | None = None,
    seeds: int = 10,
    reference: Mapping[str, object] | None = None,
    seed: int = 0,
) -> Evidence:
    """Refit a logistic regression under each repair, and test how each gap changes."""
    from sklearn.linear_model import LogisticRegression

    positive = yes_or_no(labels, "The label")
    by = groupings(groups, len(positive), reference)
    learner = LogisticRegression()
    variants = {BASELINE: Variant(learner)}
    variants |= {r.title: Variant(learner, r.without, r.weights, r.labels) for r in repairs}
    trials = Trials.run(features, positive, variants, seeds=seeds, seed=seed)
    claims = [
        _effect(trials, repair, *gap)
        for repair in repairs
        for gap in every_gap([g for g in by if repair.attribute in (None, g.attribute)])
    ]
    note = "Your model cannot be retrained here, so a logistic regression stands in for it."
    if predictions is not None:
        theirs = yes_or_no(predictions, "The prediction", len(positive))[trials.test]
        if (known := ~np.isnan(theirs)).any():
            agreement = (trials.predictions[BASELINE] == theirs)[:, known].mean()
            note += f" It makes the same decision for {agreement:.1%} of the held-out rows."

    def draw(findings: list[Finding]) -> list[Block]:
        rows: list[list[Cell]] = [
            [name, ", ".join(variant.without), float(trials.accuracy(name).mean())]
            for name, variant in variants.items()
        ]
        return [
            Text(text=f"{note} No cause is claimed for a source not tested below.", tone="note"),
            *verdict_chart(
                findings,
                title="Change in the gap after a refit",
                axis="Refitted minus as it is, in points",
                label=lambda f: f"{f.feature}; {who(f)}, {RATES[str(f.measure)[6:]]}",
            ),
            Table(
                columns=[
                    Column(name="Refitted"),
                    Column(name="Features left out"),
                    Column(name="Accuracy", format="percent"),
                ],
                rows=rows,
            ),
        ]

    return Evidence(
        "Does the source feed the model's bias?", claims, draw, len(positive), trials.warnings
    )


def _effect(trials: Trials, repair: Repair, rate: str, grouping: Grouping, code: int) -> Claim:
    before, after = (trials.gap(name, rate, grouping, code) for name in (BASELINE, repair.title))
    about = grouping.about(code)
    was, now = (trials.accuracy(name).mean() for name in (BASELINE, repair.title))
    return Claim(
        kind=repair.kind,
        measure=f"refit_{rate}",
        interval=(after - before).interval(),
        statement=(
            f"Refitted {repair.title} (accuracy {now:.1%}, from {was:.1%}), a stand-in model's "
            f"{RATES[rate]} gap for {grouping.label(code)} against {about['reference']} goes from "
            f"{100 * before.mean.value:+z.1f} to {100 * after.mean.value:+z.1f} points, a change of"
        ),
        feature=repair.title,
        neutral=0,
        tolerance=0.05,
        settled_by="rows of the group",
        details={
            "before": before.mean.value,
            "after": after.mean.value,
            "narrows": abs(after.mean.value) < abs(before.mean.value),
        },
        **about,
    )
