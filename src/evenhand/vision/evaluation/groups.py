"""The report's account of groups: the majority/minority gap, the worst group, each value."""

import numpy as np

from evenhand.core.blocks import Block, Cell, Column, Heatmap, Section, Table
from evenhand.core.finding import Finding
from evenhand.core.intervals import difference, proportion
from evenhand.core.report import GroupResult
from evenhand.core.taxonomy import KINDS
from evenhand.core.verdict import judge, rows_to_settle
from evenhand.vision.evaluation.comparison import SMALLEST_GROUP, Attribute, Comparison

_MOST_CELLS_DRAWN = 600


def gap_findings(found: Comparison) -> list[Finding]:
    """Per attribute, the error rate on minority images less that on majority images."""
    return [_gap_finding(found, attribute) for attribute in found.attributes]


def _gap_finding(found: Comparison, attribute: Attribute) -> Finding:
    count, tolerance = len(found.attributes), KINDS["model.omr"].tolerance
    majority = found.own.accuracy(attribute.majority, comparisons=count)
    minority = found.own.accuracy(attribute.minority, comparisons=count)
    gap = difference(majority, minority)
    verdict = judge(gap, neutral=0, tolerance=tolerance)
    if majority.value is None or minority.value is None:
        summary = (
            f"The gap needs {found.split} images both with and without the {attribute.name} that "
            "is usual for their class in training."
        )
    else:
        summary = (
            f"The model is wrong on {1 - minority.value:.1%} of the {found.split} images whose "
            f"{attribute.name} is unusual for their class, and on {1 - majority.value:.1%} "
            "of the rest."
        )
    more = rows_to_settle(gap, len(found.labels), neutral=0, tolerance=tolerance)
    return Finding(
        kind="model.omr",
        verdict=verdict,
        summary=summary,
        estimate=gap,
        attribute=attribute.name,
        group="minority",
        reference="majority",
        neutral=0,
        tolerance=tolerance,
        rows_to_settle=more,
        remedy=f"Add training images whose {attribute.name} is unusual for their class."
        if verdict == "biased" and (gap.value or 0) > 0
        else None,
        details={"split": found.split},
    )


def group_results(found: Comparison) -> list[GroupResult]:
    results = []
    for attribute in found.attributes:
        for code, value in enumerate(attribute.values):
            for name, model in found.models.items():
                correct = model.correct[attribute.codes == code]
                right, size = int(correct.sum()), len(correct)
                results.append(
                    GroupResult(
                        attribute=attribute.name,
                        group=value,
                        n=size,
                        counts={"right": right, "wrong": size - right},
                        rates={"omr": proportion(size - right, size)},
                        model=name,
                    )
                )
    return results


def group_section(found: Comparison) -> Section:
    blocks: list[Block] = []
    for attribute in found.attributes:
        blocks.append(_summary_table(found, attribute))
        if len(found.classes) * len(attribute.values) <= _MOST_CELLS_DRAWN:
            blocks.append(_heatmap(found, attribute))
    return Section(title=f"Groups: {found.split} images", blocks=blocks)


def _summary_table(found: Comparison, attribute: Attribute) -> Table:
    models = found.models.values()
    majority = [model.accuracy(attribute.majority) for model in models]
    minority = [model.accuracy(attribute.minority) for model in models]
    rows: list[list[Cell]] = [
        ["Majority: the class's usual value", *majority],
        ["Minority: any other value", *minority],
        ["Gap", *map(difference, majority, minority)],
        ["Groups weighted alike", *(model.balanced_accuracy(attribute.cells) for model in models)],
        ["Worst group", *map(attribute.worst_accuracy, models)],
    ]
    caption = f"A group is one class with one value of {attribute.name}."
    if (cell := attribute.worst_cell(found.own)) is not None:
        caption += (
            f" The model's worst, of those with at least {SMALLEST_GROUP} images, is "
            f"{found.cell_name(attribute, cell)}. The worst of many small groups is partly luck."
        )
    if blank := int((attribute.codes < 0).sum()):
        caption += f" {blank:,} images have no value, and are left out here."
    columns = [Column(name=""), *(Column(name=name, format="percent") for name in found.models)]
    return Table(title=f"Accuracy by {attribute.name}", columns=columns, rows=rows, caption=caption)


def _heatmap(found: Comparison, attribute: Attribute) -> Heatmap:
    width = len(attribute.values)
    cells = np.arange(len(found.classes) * width).reshape(-1, width)
    return Heatmap(
        title=f"The model's accuracy in each group of {attribute.name}",
        row_axis="Class",
        column_axis=attribute.name,
        row_labels=found.classes,
        column_labels=attribute.values,
        values=[[found.own.accuracy(attribute.cells == c).value for c in row] for row in cells],
        format="percent",
        page_only=True,
    )
