"""Images with a known bias, written as a folder with a manifest. Nothing here needs torch."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evenhand.core.errors import unknown_name
from evenhand.vision.data.generators import biased_mnist, coloured_mnist, objects, settings, synbols
from evenhand.vision.data.generators.folder import check_free, write_folder
from evenhand.vision.data.generators.plan import Plan


@dataclass(frozen=True)
class Generator:
    settings: type[settings.Settings]
    plan: Callable[[Any], Plan]


GENERATORS = {
    "biased-mnist": Generator(settings.BiasedMnist, biased_mnist.plan),
    "synbols": Generator(settings.Synbols, synbols.plan),
    "objects": Generator(settings.Objects, objects.plan),
    "coloured-mnist": Generator(settings.ColouredMnist, coloured_mnist.plan),
}


def generate(name: str, /, *, out: str | Path, overwrite: bool = False, **options: Any) -> Plan:
    """Write `out/manifest.csv`, `out/dataset.json` and the images, and return what was drawn."""
    if name not in GENERATORS:
        raise unknown_name("generator", name, GENERATORS)
    generator = GENERATORS[name]
    chosen = generator.settings.checked(options)
    check_free(Path(out), overwrite=overwrite)
    plan = generator.plan(chosen)
    write_folder(Path(out), plan, chosen, generator=name)
    return plan
