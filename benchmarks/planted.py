"""Shortcuts planted in MNIST and Fashion-MNIST, for measuring `--method auto`.

A cue has one value per class. An aligned image shows its class's value, and any other image
one of the other values. Test images show a value drawn at random.
"""

import colorsys
import gzip
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

Cue = Callable[[np.ndarray, np.ndarray, np.random.Generator], np.ndarray]
"""Grey images (N, H, W) in [0, 1] and each one's cue value, to RGB images (N, H, W, 3)."""

HUES = np.array([colorsys.hsv_to_rgb(hue / 10, 1, 1) for hue in range(10)], np.float32)


def rgb(grey: np.ndarray) -> np.ndarray:
    return np.repeat(grey[..., None], 3, axis=-1)


def nothing(grey: np.ndarray, values: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return rgb(grey)


def colour(grey: np.ndarray, values: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return grey[..., None] * HUES[values, None, None]


def background(grey: np.ndarray, values: np.ndarray, random: np.random.Generator) -> np.ndarray:
    tint = 0.6 * HUES[values] + random.normal(0, 0.03, (len(values), 3))
    return rgb(grey) + (1 - grey[..., None]) * tint[:, None, None]


def patch(grey: np.ndarray, values: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A white square whose place along the top or bottom edge is the cue."""
    marked = grey.copy()
    for image, value in zip(marked, values, strict=True):
        top, left = 24 * (value // 5), 6 * (value % 5)
        image[top : top + 4, left : left + 4] = 1
    return rgb(marked)


def stripes(grey: np.ndarray, values: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A grating behind the object: five directions at two spacings, in a random phase."""
    rows, columns = np.mgrid[:28, :28]
    angle, period = (
        (np.pi * (values % 5) / 5)[:, None, None],
        (3 + 3 * (values // 5))[:, None, None],
    )
    phase = random.uniform(0, 2 * np.pi, (len(values), 1, 1))
    wave = np.sin(2 * np.pi * (rows * np.cos(angle) + columns * np.sin(angle)) / period + phase)
    return rgb(np.maximum(grey, 0.25 + 0.25 * wave))


def watermark(grey: np.ndarray, values: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A translucent pattern over the whole image."""
    patterns = np.kron(np.random.default_rng(0).random((10, 14, 14)) < 0.3, np.ones((2, 2)))
    return rgb(0.75 * grey + 0.25 * patterns[values])


def blur(grey: np.ndarray, values: np.ndarray, random: np.random.Generator) -> np.ndarray:
    blurred = ndimage.gaussian_filter(grey, (0, 1.2, 1.2))
    return rgb(np.where(values[:, None, None] == 1, blurred, grey))


def brightness(grey: np.ndarray, values: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return rgb(0.7 * grey + 0.3 * values[:, None, None] / values.max())


def position(grey: np.ndarray, values: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The object at half size, at one of ten places on a circle."""
    small = grey.reshape(-1, 14, 2, 14, 2).mean((2, 4))
    placed = np.zeros_like(grey)
    for image, content, angle in zip(placed, small, 2 * np.pi * values / 10, strict=True):
        top, left = round(7 + 7 * np.sin(angle)), round(7 + 7 * np.cos(angle))
        image[top : top + 14, left : left + 14] = content
    return rgb(placed)


def rotation(grey: np.ndarray, values: np.ndarray, random: np.random.Generator) -> np.ndarray:
    turns = zip(grey, 18 * values - 81, strict=True)
    return rgb(np.stack([ndimage.rotate(*turn, reshape=False, order=1) for turn in turns]))


def frame(grey: np.ndarray, values: np.ndarray, random: np.random.Generator) -> np.ndarray:
    framed = np.broadcast_to(HUES[values, None, None], (*grey.shape, 3)).copy()
    framed[:, 2:-2, 2:-2] = rgb(grey[:, 2:-2, 2:-2])
    return framed


def noise(grey: np.ndarray, values: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return rgb(grey + 0.2 * values[:, None, None] * random.normal(size=grey.shape))


@dataclass(frozen=True)
class Scenario:
    source: str
    cue: Cue
    aligned: float = 1.0
    wrong_labels: float = 0.0
    two_classes: bool = False


SCENARIOS = {
    "colour": Scenario("mnist", colour, 0.99),
    "background": Scenario("fashion", background, 0.995),
    "patch": Scenario("fashion", patch, 0.98),
    "stripes": Scenario("mnist", stripes, 0.995),
    "watermark-wrong-labels": Scenario("fashion", watermark, 0.97, wrong_labels=0.05),
    "colour-wrong-labels": Scenario("mnist", colour, 0.99, wrong_labels=0.05),
    "blur-two-classes": Scenario("fashion", blur, 0.99, two_classes=True),
    "brightness-two-classes": Scenario("mnist", brightness, 0.995, two_classes=True),
    "position": Scenario("mnist", position, 0.99),
    "rotation": Scenario("fashion", rotation, 0.98),
    "frame": Scenario("mnist", frame, 0.99),
    "noise-two-classes": Scenario("mnist", noise, 0.99, two_classes=True),
    "plain-fashion": Scenario("fashion", nothing),
    "plain-fashion-wrong-labels": Scenario("fashion", nothing, wrong_labels=0.1),
    "plain-mnist": Scenario("mnist", nothing),
    "plain-mnist-wrong-labels": Scenario("mnist", nothing, wrong_labels=0.1),
    "plain-two-classes": Scenario("fashion", nothing, two_classes=True),
}


@dataclass(frozen=True)
class Planted:
    images: np.ndarray
    labels: np.ndarray
    conflicts: np.ndarray
    mislabelled: np.ndarray


def read_idx(folder: Path, prefix: str) -> tuple[np.ndarray, np.ndarray]:
    def body(name: str, header: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8, offset=header)

    images = body(f"{prefix}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
    return images, body(f"{prefix}-labels-idx1-ubyte.gz", 8).astype(np.int64)


def plant(scenario: Scenario, folder: Path, seed: int, *, final: bool) -> dict[str, Planted]:
    """20,000 training, 5,000 validation and 10,000 test images.

    Only a `final` run reads the published test set. Development scores spare training images.
    """
    random = np.random.default_rng(seed)
    images, labels = read_idx(folder, "train")
    order = random.permutation(len(images))
    parts = {"train": order[:20_000], "val": order[20_000:25_000], "test": order[25_000:35_000]}
    sources = {split: (images[rows], labels[rows]) for split, rows in parts.items()}
    if final:
        sources["test"] = read_idx(folder, "t10k")

    planted = {}
    classes = 2 if scenario.two_classes else 10
    for split, (grey, truth) in sources.items():
        truth = truth % classes
        aligned, wrong = (
            (1 / classes, 0) if split == "test" else (scenario.aligned, scenario.wrong_labels)
        )
        values = _sometimes_other(truth, 1 - aligned, classes, random)
        given = _sometimes_other(truth, wrong, classes, random)
        pixels = scenario.cue(grey.astype(np.float32) / 255, values, random)
        pixels = (pixels.clip(0, 1) * 255).round().astype(np.uint8)
        planted[split] = Planted(pixels, given, values != truth, given != truth)
    return planted


def _sometimes_other(
    values: np.ndarray, share: float, classes: int, random: np.random.Generator
) -> np.ndarray:
    other = (values + random.integers(1, classes, len(values))) % classes
    return np.where(random.random(len(values)) < share, other, values)
