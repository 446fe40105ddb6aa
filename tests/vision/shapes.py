"""Tiny images with a shortcut: a bar's direction is the class, and its colour the cue."""

import csv

import numpy as np
from PIL import Image

from evenhand.vision.data.sources import open_data
from evenhand.vision.methods.preparation import prepare
from evenhand.vision.settings import Settings

CLASSES = ("flat", "upright")
COLOURS = {"red": (1, 0.1, 0.1), "blue": (0.1, 0.1, 1)}
QUICK = {"epochs": 4, "cycles": 2, "batch_size": 32}


def bar(label, colour, random, side=8):
    grey = random.uniform(0, 0.5, (side, side))
    start = random.integers(0, side - 4)
    grey[random.integers(1, side - 1), start : start + 5] = 1
    grey = grey.T if label == "upright" else grey
    return Image.fromarray((255 * grey[..., None] * COLOURS[colour]).astype(np.uint8))


def items(count, aligned, seed):
    """(image, label, attributes), as a torch data set gives them."""
    random = np.random.default_rng(seed)
    made = []
    for index in range(count):
        cue = index % 2 if random.random() < aligned else 1 - index % 2
        label, colour = CLASSES[index % 2], list(COLOURS)[cue]
        made.append((bar(label, colour, random), label, {"colour": colour}))
    return made


def splits(train=160, aligned=0.9):
    return {
        "train": items(train, aligned, 0),
        "val": items(train // 4, aligned, 1),
        "test": items(max(60, train // 4), 0.5, 2),
    }


def write_shapes(folder, **sizes):
    with (folder / "manifest.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["path", "label", "split", "colour"])
        for split, made in splits(**sizes).items():
            for index, (image, label, attributes) in enumerate(made):
                path = f"{split}/{label}/{index}.png"
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                image.save(folder / path)
                writer.writerow([path, label, split, attributes["colour"]])
    return folder / "manifest.csv"


def task_for(data, **settings):
    return prepare(open_data(data), Settings(**QUICK | settings)).task
