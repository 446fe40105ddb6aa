"""What a network is fed: decoded images, or a frozen backbone's features."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from evenhand.vision.data.pixels import Pixels

# On a CPU, small batches stay in its caches and run faster.
_PIXELS_PER_BATCH = {"cpu": 2**19, "mps": 2**21, "cuda": 2**23}


class Inputs(Protocol):
    device: torch.device

    def take(self, rows: Tensor) -> Tensor: ...


def as_batch(images: np.ndarray, device: torch.device) -> Tensor:
    """uint8 (N, H, W, 3) as floats (N, 3, H, W) in [0, 1], stored channels-last."""
    return torch.from_numpy(images).to(device).permute(0, 3, 1, 2).float().div_(255)


def inference_batch(size: tuple[int, int], device: torch.device) -> int:
    return min(max(_PIXELS_PER_BATCH[device.type] // (size[0] * size[1]), 4), 256)


class ImageInputs:
    def __init__(self, pixels: Pixels, device: torch.device) -> None:
        self.pixels, self.device = pixels, device
        self.inference_batch = inference_batch(pixels.size, device)

    def take(self, rows: Tensor) -> Tensor:
        return as_batch(self.pixels.take(rows.cpu().numpy()), self.device)


class FeatureInputs:
    """Features centred and brought to one length, so that one step size suits every backbone."""

    _LENGTH = 8

    def __init__(self, features: Tensor, training_rows: Tensor, device: torch.device) -> None:
        self.device = device
        variance, mean = torch.var_mean(features[training_rows], dim=0, correction=0)
        self.mean = mean
        self.scale = float(variance.sum().sqrt()) / self._LENGTH or 1.0
        self.features = (features - mean).div_(self.scale).to(device)

    def take(self, rows: Tensor) -> Tensor:
        return self.features[rows.to(self.device)]

    def head_for_raw_features(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        weight = weight / self.scale
        return weight, bias - weight @ self.mean

    def head_for_scaled_features(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        return weight * self.scale, bias + weight @ self.mean
