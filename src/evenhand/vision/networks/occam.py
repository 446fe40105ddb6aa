"""OccamNet (Shrestha, Kafle and Kanan 2022): a ResNet-18 that may answer after any stage."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from evenhand.vision.networks.network import Normalise, Preprocessing
from evenhand.vision.networks.resnet import Stem, initialise_convolutions, stages

EXITS = 4
_GATE_UNITS = 16


class Exit(nn.Module):
    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(channels, channels // 4, 3, padding=1),
            nn.BatchNorm2d(channels // 4),
            nn.ReLU(),
            nn.Conv2d(channels // 4, channels, 3, padding=1),
            nn.ReLU(),
        )
        self.maps = nn.Conv2d(channels, classes, 1)
        self.gate = nn.Sequential(
            nn.Linear(channels, _GATE_UNITS),
            nn.BatchNorm1d(_GATE_UNITS),
            nn.ReLU(),
            nn.Linear(_GATE_UNITS, 1),
        )

    def forward(self, stage: Tensor) -> tuple[Tensor, Tensor]:
        """Class activation maps (N, K, H, W), whose means are logits, and gate logits (N, 1)."""
        features = self.features(stage)
        return self.maps(features), self.gate(features.detach().mean((2, 3)))


class OccamNet(nn.Module):
    """Maps images to logits. `evenhand.vision.training.exits` holds its loss."""

    def __init__(
        self, preprocessing: Preprocessing, classes: int, *, stem: Stem, width: int = 58
    ) -> None:
        super().__init__()
        self.classes = classes
        self.normalise = Normalise(preprocessing)
        self.trunk = nn.Sequential(stages(width, stem))
        initialise_convolutions(self.trunk)
        self.exits = nn.ModuleList(Exit(width * 2**stage, classes) for stage in range(EXITS))

    def exit_inputs(self, images: Tensor) -> Iterator[Tensor]:
        """Each stage's output. The first exit learns the bias, so it must not shape the trunk."""
        stem, *later = self.trunk
        maps = stem(self.normalise(images))
        for number, stage in enumerate(later):
            maps = stage(maps)
            yield maps if number else maps.detach()

    def forward(self, images: Tensor) -> Tensor:
        """The answer of the first of exits 1 and 2 whose gate is open, or else of exit 3.

        A mask selects it, and not a branch, so that the network can be traced and exported.
        """
        inputs = list(self.exit_inputs(images))
        logits = self.exits[-1](inputs[-1])[0].mean((2, 3))
        for number in range(EXITS - 2, 0, -1):
            maps, gate = self.exits[number](inputs[number])
            logits = torch.where(gate >= 0, maps.mean((2, 3)), logits)
        return logits
