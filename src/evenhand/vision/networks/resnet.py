"""ResNet-18 (He et al. 2016) without pretrained weights, at any width."""

from collections import OrderedDict
from typing import Literal

from torch import Tensor, nn

Stem = Literal["small", "standard"]


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, maps: Tensor) -> Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(maps)).relu()))
        # Not the convolution's own stride: on a CPU, PyTorch's backward pass for a strided 1 x 1
        # convolution of a few channels, stored channels-last, corrupts memory.
        sparse = maps[..., ::2, ::2] if self.downsample else maps
        return (change + self.downsample(sparse)).relu()


def stages(width: int, stem: Stem) -> OrderedDict[str, nn.Module]:
    """The stem and the four stages, whose channels are 1, 2, 4 and 8 times `width`."""
    kernel, stride = (3, 1) if stem == "small" else (7, 2)
    first = nn.Sequential(
        nn.Conv2d(3, width, kernel, stride, kernel // 2, bias=False),
        nn.BatchNorm2d(width),
        nn.ReLU(),
        *([] if stem == "small" else [nn.MaxPool2d(3, 2, 1)]),
    )
    layers: OrderedDict[str, nn.Module] = OrderedDict(stem=first)
    for stage in range(4):
        outputs, stride = width * 2**stage, 2 if stage else 1
        blocks = _Block(outputs // stride, outputs, stride), _Block(outputs, outputs, 1)
        layers[f"layer{stage + 1}"] = nn.Sequential(*blocks)
    return layers


def initialise_convolutions(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")


def resnet18(*, stem: Stem, width: int = 64) -> nn.Sequential:
    body = nn.Sequential(stages(width, stem))
    body.add_module("pool", nn.AdaptiveAvgPool2d(1))
    body.add_module("flatten", nn.Flatten())
    initialise_convolutions(body)
    return body
