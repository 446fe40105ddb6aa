"""A frozen backbone's features: computed once, in eval mode, and cached."""

import hashlib
from typing import IO

import numpy as np
import torch
from torch import Tensor, nn

from evenhand.core.progress import progress
from evenhand.vision.data.cache import cache_key, cached
from evenhand.vision.data.pixels import Pixels
from evenhand.vision.networks.architecture import Blueprint
from evenhand.vision.networks.folding import for_inference
from evenhand.vision.training.inputs import ImageInputs

_STORAGE_VERSION = 2


@torch.no_grad()
def extract(backbone: nn.Module, inputs: ImageInputs, rows: Tensor, description: str) -> Tensor:
    """The backbone's output for these rows, on the CPU."""
    backbone = backbone.to(inputs.device).eval()
    if len(rows) > 4 * inputs.inference_batch:
        backbone = for_inference(backbone, inputs.take(rows[:2]))
    # One block, filled in place: many small results would pin the batches' memory between them.
    features = torch.empty(len(rows), backbone(inputs.take(rows[:1])).shape[1])
    with progress(description, len(rows)) as advance:
        batches = zip(
            rows.split(inputs.inference_batch), features.split(inputs.inference_batch), strict=True
        )
        for batch, place in batches:
            place.copy_(backbone(inputs.take(batch)))
            advance(len(batch))
    return features


def embed(
    backbone: nn.Module, blueprint: Blueprint, pixels: Pixels, device: torch.device
) -> Tensor:
    """Features for every row of `pixels`. A broken image's row is zero."""
    rows = torch.from_numpy(pixels.good_rows)

    def compute() -> Tensor:
        return extract(backbone, ImageInputs(pixels, device), rows, "Computing features")

    if blueprint.architecture.family == "module":
        # Its weights do not reveal a change in the user's code.
        good = compute()
    else:
        key = cache_key(
            _STORAGE_VERSION,
            _weights_hash(backbone),
            blueprint.architecture.config,
            blueprint.preprocessing,
            pixels.fingerprint(pixels.good_rows),
        )
        good = cached(f"{key}.features", lambda file: np.save(file, compute().numpy()), _read)
    if not pixels.broken:
        return good
    return torch.zeros(len(pixels.digests), good.shape[1]).index_copy_(0, rows, good)


def _read(file: IO[bytes]) -> Tensor:
    return torch.from_numpy(np.load(file, allow_pickle=False))


def _weights_hash(backbone: nn.Module) -> str:
    digest = hashlib.sha256()
    for name, tensor in backbone.state_dict().items():
        digest.update(name.encode())
        digest.update(np.ascontiguousarray(tensor.cpu().numpy()).data)
    return digest.hexdigest()
