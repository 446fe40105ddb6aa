"""A convolutional network for small images, sized to train on a CPU."""

import math

from torch import nn

_GRID = 4
_FEATURES = 128


def _block(inputs: int, outputs: int, *, kernel: int = 3, stride: int = 1) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


def small_cnn(height: int, width: int) -> nn.Sequential:
    """Three convolutions, one more for each doubling past 32 pixels, and one hidden layer."""
    halvings = max(0, math.ceil(math.log2(max(height, width) / _GRID)))
    layers = _block(3, 16, kernel=5, stride=2) if halvings >= 3 else _block(3, 16)
    layers += _block(16, 32)
    if halvings >= 2:
        layers.append(nn.MaxPool2d(2, ceil_mode=True))
    layers += _block(32, 64, stride=2 if halvings else 1)
    for _ in range(3, halvings):
        layers += _block(64, 64, stride=2)
    cells = math.ceil(height / 2**halvings) * math.ceil(width / 2**halvings)
    hidden = nn.Linear(64 * cells, _FEATURES, bias=False)
    return nn.Sequential(*layers, nn.Flatten(), hidden, nn.BatchNorm1d(_FEATURES), nn.ReLU())
