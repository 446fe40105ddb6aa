"""Randomness that depends on the seed and on where it is used, and on nothing before."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import torch


def _derive(*place: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(place).encode()).digest()[:7])


def generator_for(*place: object) -> torch.Generator:
    return torch.Generator().manual_seed(_derive(*place))


@contextmanager
def seeded(device: torch.device, *place: object) -> Iterator[None]:
    """Seed torch's global generators, which layers draw on, and restore the user's afterwards."""
    on_cpu = device.type == "cpu"
    devices, kind = ([], "cuda") if on_cpu else ([device.index or 0], device.type)
    with torch.random.fork_rng(devices, device_type=kind):
        seed = _derive("global", *place)
        (torch.default_generator.manual_seed if on_cpu else torch.manual_seed)(seed)
        yield
