"""Each speed ratio of the image pipeline, measured side by side in one run.

python -m benchmarks.speed BAR MNIST [--only sharpening sampler features prediction]

The rivals take turns, and the median counts. It needs the `posteriors` package and an idle machine.
"""

import argparse
import os
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

import evenhand
from benchmarks.planted import SCENARIOS, plant
from evenhand.vision import Sharpening, sharpen
from evenhand.vision.data.cache import shrink_cache
from evenhand.vision.data.sources import open_data
from evenhand.vision.methods.preparation import prepare
from evenhand.vision.settings import Settings

MODEL, MEMBERS, BATCH = "resnet18.a1_in1k", 6, 128
PHOTOS_PER_CLASS = 200


def take_turns(rivals, rounds):
    """Median seconds of each rival, after a round to warm up, and its last result."""
    times, results = {name: [] for name in rivals}, {}
    for _ in range(rounds + 1):
        for name, rival in rivals.items():
            started = time.perf_counter()
            results[name] = rival()
            times[name].append(time.perf_counter() - started)
    return {name: float(np.median(found[1:])) for name, found in times.items()}, results


def row(work, ours, against, theirs):
    print(
        f"| {work} | {ours:.3g} s | {against} | {theirs:.3g} s | {theirs / ours:,.2f} |", flush=True
    )


def timm_network():
    network = timm.create_model(MODEL, pretrained=True, num_classes=0).eval()
    return network, timm.data.create_transform(**timm.data.resolve_model_data_config(network))


def some_photos(bar, scratch):
    """BAR's first training photos, linked into one folder per class."""
    for file in sorted((bar / "train").glob("*.jpg")):
        folder = scratch / "photos" / file.stem.rpartition("_")[0]
        folder.mkdir(parents=True, exist_ok=True)
        if len(list(folder.iterdir())) < PHOTOS_PER_CLASS and not (folder / file.name).exists():
            (folder / file.name).symlink_to(file.resolve())
    return scratch / "photos"


def literal_iteration(backbone, heads, images, labels, settings):
    """Algorithm 1 as it is printed: one pass for the weights, then one for each member's update."""
    with torch.no_grad():
        answers = torch.stack([head(backbone(images)).softmax(1) for head in heads])
    mean = answers.mean(0)
    sigma = (answers - mean).square().sum(0).sqrt().gather(1, labels[:, None])[:, 0] / len(heads)
    for head in heads:
        with torch.no_grad():
            features = backbone(images)
        total = 0
        for one, label, consensus, spread in zip(
            features, labels, mean.argmax(1), sigma, strict=True
        ):
            losses = [cross_entropy(head(one), target) for target in (consensus, label)]
            pair = [torch.autograd.grad(loss, [*head.parameters()]) for loss in losses]
            moved, kept = (nn.utils.parameters_to_vector(pair[k]) for k in torch.randperm(2))
            moved = moved - (moved @ kept).clamp(max=0) / (kept @ kept) * kept
            total += (1 + spread) ** settings.kappa * (moved + kept)
        now = nn.utils.parameters_to_vector(head.parameters()).detach()
        nn.utils.vector_to_parameters(
            now - settings.step_size * total / len(labels), head.parameters()
        )


def sharpening(bar, mnist, scratch):
    started = time.perf_counter()
    task = prepare(open_data(bar), Settings(model=MODEL, train="head")).task
    feature_pass = time.perf_counter() - started
    model, labels = task.posterior, task.labels[task.train]
    given = *task.require_head(model), task.features(model, task.train), labels
    backbone, settings = timm_network()[0], Sharpening()
    heads = [model.member(index).head for index in range(MEMBERS)]
    images = torch.from_numpy(task.pixels.take(task.train[:32].numpy())).permute(0, 3, 1, 2) / 255
    images = images.contiguous()
    times, _ = take_turns(
        {
            "ours": lambda: sharpen(*given, settings=settings),
            "literal": lambda: literal_iteration(backbone, heads, images, labels[:32], settings),
        },
        2,
    )
    # A whole literal iteration takes many minutes, and its cost is the same for every image.
    literal = times["literal"] * len(labels) / len(images)
    row("A sharpening iteration", times["ours"] / settings.iterations, "literal", literal)
    whole = times["ours"] + feature_pass
    row("20 iterations and the feature pass", whole, "literal", settings.iterations * literal)


def sgd_epoch(network, batches):
    optimizer = torch.optim.SGD(network.parameters(), 0.01, momentum=0.9, weight_decay=5e-4)
    for images, labels in batches:
        optimizer.zero_grad()
        cross_entropy(network(images), labels).backward()
        optimizer.step()


def posteriors_epoch(network, batches, count):
    with warnings.catch_warnings(action="ignore"):
        import posteriors

    def log_posterior(parameters, batch):
        buffers = {name: value.clone() for name, value in network.named_buffers()}
        logits = torch.func.functional_call(network, (parameters, buffers), batch[0])
        prior = sum(value.square().sum() for value in parameters.values())
        return -cross_entropy(logits, batch[1]) - 2.5e-4 * prior, logits

    sampler = posteriors.sgmcmc.sghmc.build(
        log_posterior, lr=0.1, alpha=1, temperature=0.01 / count
    )
    state = sampler.init(dict(network.named_parameters()), momenta=0.0)
    for batch in batches:
        state, _ = sampler.update(state, batch, inplace=True)


def sampler(bar, mnist, scratch):
    digits = plant(SCENARIOS["colour"], mnist, 0, final=False)["train"]
    for index, (image, label) in enumerate(zip(digits.images[:5000], digits.labels, strict=False)):
        for split in ("train", "val") if index < 100 else ("train",):
            (folder := scratch / "digits" / split / str(label)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / f"{index}.png")
    # With every epoch a sample, the noise is on throughout.
    settings = Settings(cycles=1, samples_per_cycle=1, epochs=1, batch_size=BATCH, precision="32")
    task = prepare(open_data(scratch / "digits"), settings).task
    files = datasets.ImageFolder(scratch / "digits" / "train", transforms.ToTensor())
    images, labels = next(iter(DataLoader(files, len(files))))
    last = images.contiguous(memory_format=torch.channels_last)

    def batches(of):
        return ((of[rows], labels[rows]) for rows in torch.randperm(len(of)).split(BATCH))

    def network(layout=torch.contiguous_format):
        return task.new_network("rival").train().to(memory_format=layout)

    rivals = {
        "SGD on tensors": lambda: sgd_epoch(network(), batches(images)),
        "the same, channels-last": lambda: sgd_epoch(network(torch.channels_last), batches(last)),
        "SGHMC of posteriors": lambda: posteriors_epoch(network(), batches(images), len(images)),
        "SGD with ImageFolder": lambda: sgd_epoch(network(), DataLoader(files, BATCH, True)),
    }
    times, _ = take_turns(rivals | {"ours": lambda: task.sample("posterior")}, 21)
    for name in rivals:
        row("A sampler epoch", times["ours"], name, times[name])


def features(bar, mnist, scratch):
    photos = some_photos(bar, scratch)

    @torch.no_grad()
    def usual():
        network, transform = timm_network()
        loader = DataLoader(datasets.ImageFolder(photos, transform), 32, num_workers=2)
        return nn.functional.normalize(torch.cat([network(batch) for batch, _ in loader]))

    def ours():
        shrink_cache(0)
        inputs = prepare(open_data(photos), Settings(model=MODEL, train="head")).task.frozen.inputs
        return inputs.features * inputs.scale + inputs.mean

    times, found = take_turns({"ours": ours, "usual": usual}, 2)
    row("JPEG folder to features", times["ours"], "timm with a DataLoader", times["usual"])
    gaps = (found["ours"] - found["usual"]).norm(dim=1) / found["usual"].norm(dim=1)
    print(f"The features differ by {gaps.median():.1e} of their length, at most {gaps.max():.1e}")


def prediction(bar, mnist, scratch):
    photos = some_photos(bar, scratch)
    runs = {m: evenhand.debias(photos, out=scratch / m, method=m) for m in ("erm", "bayes")}
    times, _ = take_turns({m: lambda run=run: run.predict(photos) for m, run in runs.items()}, 3)
    row("Predicting with 6 members", times["bayes"], "one member", times["erm"])


def main():
    parts = {part.__name__: part for part in (sharpening, sampler, features, prediction)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bar", type=Path)
    parser.add_argument("mnist", type=Path)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    given = parser.parse_args()
    print("| Work | evenhand | Against | Its time | Times faster |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["EVENHAND_CACHE"] = str(Path(scratch, "cache"))
        for name in given.only:
            parts[name](given.bar, given.mnist, Path(scratch))


if __name__ == "__main__":
    main()
