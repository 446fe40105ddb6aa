"""The section that says what the numbers can and cannot mean."""

from collections.abc import Iterator

from evenhand.core.blocks import Block, Section, Text
from evenhand.core.intervals import difference
from evenhand.workflows.audit.views import Attribute, View


def meaning_section(view: View) -> Section:
    judge, blocks = view.judge, list[Block]()
    if view.population.binary:
        blocks += [Text(text=text) for a in view.attributes for text in _conflict(view, a)]
    else:
        blocks.append(Text(text=_MANY_CLASSES))
    blocks.append(Text(text=_TWO_WORLDS.format(label=judge.label)))
    if view.population.binary and judge.favorable is None:
        blocks.append(Text(text=_NONE_FAVOURED.format(positive=judge.positive)))
    elif judge.favorable == 0:
        blocks.append(Text(text=_NEGATIVE_FAVOURED.format_map(vars(judge))))
    blocks.append(Text(text=_NO_CAUSE))
    return Section(title="What the numbers mean", blocks=blocks)


def _conflict(view: View, attribute: Attribute) -> Iterator[str]:
    """Name the group whose base rate most surely differs from the reference's, if any does."""
    judge, names = view.judge, attribute.groups.names
    rates = [
        attribute.counts[code].share("base_rate").corrected(judge.comparisons)
        for code in range(len(names))
    ]
    base = rates[attribute.reference]
    gaps = {code: difference(rates[code], base) for code in attribute.others}
    sure = {code: max(gap.low or 0, -(gap.high or 0)) for code, gap in gaps.items()}
    if not sure:
        return
    code = max(sure, key=lambda code: sure[code])
    if sure[code] <= 0:
        yield (
            f"By {attribute.name}, no group's base rate (the share whose {judge.label} is "
            f"{judge.positive}) clearly differs from the reference's, so these rows show no "
            "conflict between the criteria."
        )
        return
    yield (
        f"By {attribute.name}, base rates differ: {judge.label} is {judge.positive} in "
        f"{rates[code].value:.1%} of {names[code]} and {base.value:.1%} of "
        f"{names[attribute.reference]}. So no model that makes mistakes, unless it is no better "
        "than chance, can exactly meet more than one of these: equal false positive and false "
        "negative rates (equalized odds); equal false discovery and false omission rates; and "
        "equal selection rates (demographic parity). Calibration conflicts with equalized odds "
        "in the same way. Choose the criterion that suits the decision."
    )


_TWO_WORLDS = (
    "Error rates and calibration take the recorded {label} as the truth: they compare the model "
    "with the world as it is. If the labels carry a bias, a model that copies it passes them. "
    "Demographic parity and the disparate impact ratio ignore the labels: they describe the "
    "world as it should be, if decisions ought not to depend on the group."
)
_MANY_CLASSES = (
    "Each class takes its turn as the positive one, against all others. Where a class is more "
    "common in one group, equal error rates and equal selection rates cannot both hold."
)
_NONE_FAVOURED = (
    "No outcome was named as favourable, so the disparate impact ratio compares the shares "
    "predicted {positive}. Name one with --favorable to be told whom each gap works against."
)
_NEGATIVE_FAVOURED = (
    "The favourable outcome is {negative}, and the positive one {positive}. A false positive "
    "therefore harms the person, and the false positive rate shows whether those who merit the "
    "favourable outcome get it. Equal opportunity compares the true positive rates."
)
_NO_CAUSE = (
    "A gap shows that groups fare differently, and does not show why. The intervals take the rows "
    "as independent draws from the people that the model will meet."
)
