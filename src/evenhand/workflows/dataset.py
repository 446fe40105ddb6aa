"""Generate images with a known bias, and report how strong the bias came out."""

import base64
import csv
import io
import shlex
from pathlib import Path
from typing import Any

from PIL import Image

from evenhand.core import blocks
from evenhand.core.provenance import versions_line
from evenhand.core.report import Report
from evenhand.vision.data.generators import generate
from evenhand.vision.data.generators.folder import MANIFEST
from evenhand.vision.data.generators.plan import Plan, Split

_EXAMPLES = 8


def dataset(name: str, /, *, out: str | Path, overwrite: bool = False, **options: Any) -> Report:
    plan = generate(name, out=out, overwrite=overwrite, **options)
    manifest = Path(out) / MANIFEST
    total = sum(len(split.labels) for split in plan.splits)
    following = blocks.Text(
        text=shlex.join(["evenhand", "debias", str(out), "--out", f"runs/{name}"]), tone="code"
    )
    return Report(
        title=f"Data set {plan.name}",
        summary=[
            f"Wrote {total:,} images, listed in {manifest}.",
            *(f"In place of {published}: {used}." for published, used in plan.replaced.items()),
        ],
        metrics={
            "name": plan.name,
            "manifest": str(manifest),
            "images": {split.name: len(split.labels) for split in plan.splits},
        },
        sections=[
            blocks.Section(title="The bias", blocks=[_shares(plan), _examples(manifest)]),
            blocks.Section(title="Train on it", blocks=[following]),
        ],
        provenance={
            "credits": "; ".join(plan.credits),
            "versions": versions_line("numpy", "pillow"),
        },
    )


def _shares(plan: Plan) -> blocks.Table:
    def share(split: Split, attribute: str) -> float:
        pairs = zip(split.labels, split.attributes[attribute], strict=True)
        return sum(plan.usual[attribute][label] == value for label, value in pairs) / len(
            split.labels
        )

    return blocks.Table(
        columns=[
            blocks.Column(name="Split"),
            blocks.Column(name="Images", format="count"),
            *(blocks.Column(name=attribute, format="percent") for attribute in plan.usual),
        ],
        rows=[
            [split.name, len(split.labels), *(share(split, attribute) for attribute in plan.usual)]
            for split in plan.splits
            if split.labels
        ],
        caption="The share of images in which each attribute has its class's usual value.",
    )


def _examples(manifest: Path) -> blocks.Gallery:
    strips: dict[str, list[blocks.Picture]] = {}
    with manifest.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            if len(pictures := strips.setdefault(row["split"], [])) < _EXAMPLES:
                pictures.append(_thumbnail(manifest.parent / row["path"], row["label"]))
    return blocks.Gallery(
        title="The first images of each split",
        strips=[blocks.Strip(label=split, pictures=pictures) for split, pictures in strips.items()],
    )


def _thumbnail(path: Path, caption: str) -> blocks.Picture:
    encoded = io.BytesIO()
    with Image.open(path) as image:
        image.thumbnail((160, 160))
        image.save(encoded, "JPEG", quality=90)
    return blocks.Picture(data=base64.b64encode(encoded.getvalue()).decode(), caption=caption)
