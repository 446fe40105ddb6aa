"""Benchmarks in the layouts in which they were published."""

from pathlib import Path

from evenhand.vision.data.dataset import ImageSet
from evenhand.vision.data.published import biased_mnist, celeba, coco_on_places, metadata


def read_published(path: Path) -> ImageSet | None:
    """`None` where nothing at `path` marks it as one of these benchmarks."""
    for layout in (biased_mnist, coco_on_places, celeba, metadata):
        if (images := layout.read(path)) is not None:
            return images
    return None
