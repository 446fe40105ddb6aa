"""AlexNet in its one-tower form (Krizhevsky 2014), without pretrained weights, at any width."""

from collections import OrderedDict

from torch import nn

from evenhand.core.errors import EvenhandError
from evenhand.vision.networks.resnet import Stem


def alexnet(size: tuple[int, int], *, stem: Stem, width: int = 64) -> nn.Sequential:
    """Five convolutions and two hidden layers. The small stem halves where the other quarters."""
    kernel, stride, pool_padding = (5, 2, 1) if stem == "small" else (11, 4, 0)
    convolutions = [
        nn.Conv2d(3, width, kernel, stride, 2),
        nn.Conv2d(width, 3 * width, 5, padding=2),
        nn.Conv2d(3 * width, 6 * width, 3, padding=1),
        nn.Conv2d(6 * width, 4 * width, 3, padding=1),
        nn.Conv2d(4 * width, 4 * width, 3, padding=1),
    ]
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    sides = [(side + 4 - kernel) // stride + 1 for side in size]
    for number, convolution in enumerate(convolutions, 1):
        layers[f"conv{number}"], layers[f"relu{number}"] = convolution, nn.ReLU()
        if number in (1, 2, 5):
            layers[f"pool{number}"] = nn.MaxPool2d(3, 2, pool_padding)
            sides = [(side + 2 * pool_padding - 3) // 2 + 1 for side in sides]
    if min(sides) < 1:
        raise EvenhandError(
            f"alexnet's standard stem needs images of at least 63 pixels a side, and these have "
            f"{min(size)}. Use --stem small, or raise --size."
        )
    layers["flatten"] = nn.Flatten()
    for number, inputs in ((6, 4 * width * sides[0] * sides[1]), (7, 64 * width)):
        layers[f"dropout{number}"] = nn.Dropout()
        layers[f"linear{number}"] = nn.Linear(inputs, 64 * width)
        layers[f"relu{number}"] = nn.ReLU()
    for layer in layers.values():
        # Without batch norm, torch's default weights let the signal die out.
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return nn.Sequential(layers)
