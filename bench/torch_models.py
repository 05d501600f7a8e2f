"""The training models of models.py in plain PyTorch: the same layers and sizes, other weights."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn, optim


def layer(forward: Callable[[torch.Tensor], torch.Tensor], *parts: nn.Module) -> nn.Module:
    """A function of some layers, as a layer."""
    module = nn.Sequential(*parts)
    module.forward = forward
    return module


def normed(depth: int, width: int, size: int, stride: int, groups: int = 1) -> nn.Module:
    convolution = nn.Conv2d(depth, width, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(width))


def residual(width: int, stride: int) -> nn.Module:
    main = nn.Sequential(
        normed(width // stride, width, 3, stride), nn.ReLU(), normed(width, width, 3, 1)
    )
    side = nn.Identity() if stride == 1 else normed(width // stride, width, 1, stride)
    return layer(lambda x: torch.relu(main(x) + side(x)), main, side)


def resnet20() -> list[nn.Module]:
    blocks = [residual(16 << block // 3, 2 if block in (3, 6) else 1) for block in range(9)]
    return [normed(3, 16, 3, 1), nn.ReLU(), *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten()]


def separable() -> list[nn.Module]:
    parts, depth = [normed(3, 32, 3, 2), nn.ReLU6()], 32
    for width, stride in [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1)]:
        parts += [normed(depth, depth, 3, stride, depth), nn.ReLU6()]
        parts += [normed(depth, width, 1, 1), nn.ReLU6()]
        depth = width
    return [*parts, nn.AdaptiveAvgPool2d(1), nn.Flatten()]


def transformer() -> list[nn.Module]:
    block = partial(nn.TransformerEncoderLayer, 256, 4, 1024, 0.0, "gelu", batch_first=True)
    blocks = [block() for _ in range(4)]
    return [nn.Embedding(8000, 256), nn.LayerNorm(256), *blocks, layer(lambda x: x.mean(1))]


def lstm() -> list[nn.Module]:
    cells = nn.LSTM(128, 256, 2, batch_first=True)
    return [nn.Embedding(8000, 128), layer(lambda x: cells(x)[0][:, -1], cells)]


def recommender() -> list[nn.Module]:
    hidden = [nn.Linear(416, 512), nn.ReLU(), nn.Linear(512, 256), nn.ReLU()]
    return [nn.Embedding(10**6, 16, sparse=True), nn.Flatten(), *hidden]


# The layers before the last, which is dense; how many features they give; and the optimizer.
MODELS: dict[str, tuple[Callable[[], list[nn.Module]], int, Any]] = {
    "resnet20": (resnet20, 64, partial(optim.SGD, lr=0.01, momentum=0.9, fused=True)),
    "separable": (separable, 256, partial(optim.RMSprop, lr=0.001)),
    "transformer": (transformer, 256, partial(optim.Adam, fused=True)),
    "lstm": (lstm, 256, partial(optim.Adam, fused=True)),
    "recommender": (recommender, 256, partial(optim.Adagrad, lr=0.001)),
}
