"""The user's own `nn.Module`, split into a backbone and a head where it has one."""

import copy

import torch
from torch import Tensor, nn

from evenhand.core.errors import EvenhandError, unknown_name
from evenhand.vision.networks.network import Network, Normalise, Preprocessing


class _Contiguous(nn.Module):
    """Modules that flatten with `view` fail on the channels-last layout that ours use."""

    def forward(self, images: Tensor) -> Tensor:
        return images.contiguous()


def _probe(channels: int, size: tuple[int, int]) -> Tensor:
    return torch.rand(2, channels, *size, generator=torch.Generator().manual_seed(0))


def _private_copy(module: nn.Module) -> nn.Module:
    return copy.deepcopy(module).cpu().eval()


@torch.no_grad()
def input_channels(module: nn.Module, size: tuple[int, int]) -> int:
    """3 or 1: whichever the module accepts."""
    module, faults = _private_copy(module), []
    for channels in (3, 1):
        try:
            output = module(_probe(channels, size))
        except (RuntimeError, AssertionError, ValueError, TypeError) as error:
            faults.append(str(error))
            continue
        if isinstance(output, Tensor) and output.ndim == 2 and len(output) == 2:
            return channels
        found = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
        faults.append(f"for 2 images it returns {found}")
    raise EvenhandError(
        f"The module must map a batch of {size[0]} x {size[1]} images to one row of logits each, "
        f"but {faults[0]}. If it needs another size, pass size=."
    )


@torch.no_grad()
def find_head(module: nn.Module, head: str | None, preprocessing: Preprocessing) -> str | None:
    """The name of the linear layer that gives the module's logits, if there is one."""
    module = _private_copy(module)
    linear = {name: m for name, m in module.named_modules() if name and isinstance(m, nn.Linear)}
    if head is not None and head not in linear:
        raise unknown_name("linear layer", head, linear, where="the module")
    calls: list[tuple[str, Tensor]] = []
    for name, layer in linear.items():
        layer.register_forward_hook(lambda _, __, out, name=name: calls.append((name, out.clone())))
    logits = module(_probe(preprocessing.channels, preprocessing.size))
    last, output = calls[-1] if calls else (None, None)
    if output is not None and torch.equal(output, logits) and head in (None, last):
        return last
    if head is not None:
        raise EvenhandError(
            f"The module's output is not that of the layer {head!r}. Name its last linear layer "
            "as head=, and let the module return that layer's logits unchanged."
        )
    if logits.min() >= 0 and torch.allclose(logits.sum(1), torch.ones(2)):
        raise EvenhandError(
            "The module returns probabilities. Remove its softmax: it must give logits."
        )
    return None


@torch.no_grad()
def split_module(
    module: nn.Module, head: str | None, preprocessing: Preprocessing, classes: int
) -> Network:
    """A copy of the module. A head with the wrong number of outputs is replaced."""
    body = _private_copy(module)
    backbone = nn.Sequential(Normalise(preprocessing), _Contiguous(), body)
    if head is None:
        outputs = backbone(_probe(3, preprocessing.size)).shape[1]
        if outputs != classes:
            raise EvenhandError(
                f"The module has {outputs} outputs and the data has {classes} classes. "
                "Give it one output per class, or end it in a linear layer."
            )
        return Network(backbone, nn.Identity())
    old = body.get_submodule(head)
    assert isinstance(old, nn.Linear)
    body.set_submodule(head, nn.Identity())
    new = nn.Linear(old.in_features, classes)
    if old.out_features == classes:
        new.weight.copy_(old.weight)
        new.bias.copy_(torch.zeros(classes) if old.bias is None else old.bias)
    return Network(backbone, new)
