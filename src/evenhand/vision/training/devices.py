"""Where training runs, and in what precision."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import torch

from evenhand.core.errors import EvenhandError


def pick_device(name: str = "auto") -> torch.device:
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if name == "auto":
        return torch.device(next(kind for kind, found in present.items() if found))
    if not present.get(name):
        raise EvenhandError(f"PyTorch finds no {name} device here. Use --device cpu.")
    return torch.device(name)


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    abilities = getattr(torch.cpu, "get_capabilities", dict)()
    return device.type == "cpu" and any(abilities.get(name) for name in ("avx512_bf16", "amx_bf16"))


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    mixed_precision: bool = False

    def autocast(self) -> AbstractContextManager[object]:
        if not self.mixed_precision:
            return nullcontext()
        return torch.autocast(self.device.type, torch.bfloat16)


def choose_hardware(device: torch.device, precision: str, *, whole_network: bool) -> Hardware:
    mixed = precision == "mixed" or (precision == "auto" and _has_bfloat16(device))
    return Hardware(device, mixed and whole_network)
