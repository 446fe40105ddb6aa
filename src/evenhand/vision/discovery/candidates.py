"""The cures that `auto` tries."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from torch import Tensor

from evenhand.vision.discovery.cues import Cues
from evenhand.vision.discovery.rebalancing import Rebalanced, Trusting
from evenhand.vision.explain.naming import Lead
from evenhand.vision.explain.properties import COLOUR, REGIONS, region_mask
from evenhand.vision.methods.task import Task
from evenhand.vision.training.augmentation import Augment, recolour, swap_region, warp
from evenhand.vision.training.objective import Objective

SHARPENING = "sharpening"


@dataclass(frozen=True)
class Cure:
    name: str
    meaning: str
    objective: Callable[[Task, Cues, Tensor], Objective]
    """From the task, the cues and the trust in each label."""
    augment: Augment | None = None


def _rebalanced(task: Task, cues: Cues, trust: Tensor) -> Objective:
    return Rebalanced(task.labels, task.train, cues, trust)


def _trusting(task: Task, cues: Cues, trust: Tensor) -> Objective:
    return Trusting(trust)


_REBALANCING = "shows each class's conflicting images as often as its ordinary ones"
_PLAIN = Cure("rebalancing", _REBALANCING, _rebalanced)
_WARPED, _MILDLY_WARPED = (
    Cure(
        f"rebalancing with {degree} warps",
        f"{_REBALANCING}, and turns, stretches and moves images so that it cannot memorise them",
        _rebalanced,
        partial(warp, strength=strength),
    )
    for degree, strength in (("strong", 1.0), ("mild", 0.4))
)


def cures_for(task: Task, lead: Lead | None) -> list[Cure]:
    """The first is always tried. The others follow only if it hints at a shortcut."""
    if task.frozen:
        return [_PLAIN]
    aimed = _aimed_at(task, lead)
    return {
        "quick": [_WARPED, *aimed],
        "normal": [_WARPED, *(aimed or [_MILDLY_WARPED])],
        "thorough": [_WARPED, *aimed, _MILDLY_WARPED, _PLAIN],
    }[task.settings.effort]


def _aimed_at(task: Task, lead: Lead | None) -> list[Cure]:
    if lead is None:
        return []
    if lead.name == COLOUR:
        return [
            Cure("random colours", "gives each training image a random hue", _trusting, recolour)
        ]
    if lead.name in REGIONS:
        swap = partial(swap_region, mask=region_mask(lead.name, *task.pixels.size))
        meaning = f"gives each training image the {lead.name} of another"
        return [Cure(f"swapping the {lead.name}", meaning, _trusting, swap)]
    return []
