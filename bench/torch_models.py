"""The larger models of models.py in plain PyTorch: the same layers and sizes, other weights."""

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


def encoder(depth: int, width: int, heads: int, words: int) -> list[nn.Module]:
    sizes = width, heads, 4 * width
    blocks = [
        nn.TransformerEncoderLayer(*sizes, 0.0, "gelu", batch_first=True) for _ in range(depth)
    ]
    return [nn.Embedding(words, width), nn.LayerNorm(width), *blocks, layer(lambda x: x.mean(1))]


def lstm() -> list[nn.Module]:
    cells = nn.LSTM(128, 256, 2, batch_first=True)
    return [nn.Embedding(8000, 128), layer(lambda x: cells(x)[0][:, -1], cells)]


def recommender() -> list[nn.Module]:
    hidden = [nn.Linear(416, 512), nn.ReLU(), nn.Linear(512, 256), nn.ReLU()]
    return [nn.Embedding(10**6, 16, sparse=True), nn.Flatten(), *hidden]


def classify(features: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(features, 1000)]


def with_shortcut(main: nn.Module, side: nn.Module) -> nn.Module:
    return layer(lambda x: main(x) + side(x), main, side)


def resnet50() -> list[nn.Module]:
    parts, depth = [normed(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], 64
    for width, blocks, first in [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]:
        for stride in [first] + [1] * (blocks - 1):
            main = nn.Sequential(
                normed(depth, width, 1, stride), nn.ReLU(), normed(width, width, 3, 1), nn.ReLU(),
                normed(width, 4 * width, 1, 1),
            )  # fmt: skip
            side = nn.Identity() if depth == 4 * width else normed(depth, 4 * width, 1, stride)
            parts += [with_shortcut(main, side), nn.ReLU()]
            depth = 4 * width
    return parts + classify(depth)


def squeeze_and_excite(width: int, squeezed: int) -> nn.Module:
    gate = nn.Sequential(
        nn.AdaptiveAvgPool2d(1), nn.Conv2d(width, squeezed, 1), nn.SiLU(),
        nn.Conv2d(squeezed, width, 1), nn.Sigmoid(),
    )  # fmt: skip
    return layer(lambda x: x * gate(x), gate)


# Each has an expansion, a width, a number of blocks, a first stride, and a window.
MOBILENET_STAGES = [(1, 16, 1, 1, 3), (6, 24, 2, 2, 3), (6, 32, 3, 2, 3), (6, 64, 4, 2, 3),
                    (6, 96, 3, 1, 3), (6, 160, 3, 2, 3), (6, 320, 1, 1, 3)]  # fmt: skip
EFFICIENTNET_STAGES = [(1, 16, 1, 1, 3), (6, 24, 2, 2, 3), (6, 40, 2, 2, 5), (6, 80, 3, 2, 3),
                       (6, 112, 3, 1, 5), (6, 192, 4, 2, 5), (6, 320, 1, 1, 3)]  # fmt: skip


def inverted_residuals(is_efficientnet: bool) -> list[nn.Module]:
    activation = nn.SiLU if is_efficientnet else nn.ReLU6
    stages = EFFICIENTNET_STAGES if is_efficientnet else MOBILENET_STAGES
    parts, depth = [normed(3, 32, 3, 2), activation()], 32
    for expansion, width, blocks, first, window in stages:
        for stride in [first] + [1] * (blocks - 1):
            wide = expansion * depth
            block = [normed(depth, wide, 1, 1), activation()] if expansion > 1 else []
            block += [normed(wide, wide, window, stride, wide), activation()]
            block += [squeeze_and_excite(wide, depth // 4)] if is_efficientnet else []
            main = nn.Sequential(*block, normed(wide, width, 1, 1))
            parts += [with_shortcut(main, nn.Identity()) if (depth, stride) == (width, 1) else main]
            depth = width
    return [*parts, normed(depth, 1280, 1, 1), activation(), *classify(1280)]


def densenet121() -> list[nn.Module]:
    def convolve(depth: int, width: int, size: int) -> nn.Module:
        convolution = nn.Conv2d(depth, width, size, padding=size // 2, bias=False)
        return nn.Sequential(nn.BatchNorm2d(depth), nn.ReLU(), convolution)

    def grow(depth: int) -> nn.Module:
        main = nn.Sequential(convolve(depth, 128, 1), convolve(128, 32, 3))
        return layer(lambda x: torch.cat([x, main(x)], 1), main)

    parts, depth = [normed(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], 64
    for stage, blocks in enumerate([6, 12, 24, 16]):
        if stage > 0:
            parts += [convolve(depth, depth // 2, 1), nn.AvgPool2d(2)]
            depth //= 2
        parts += [grow(depth + 32 * block) for block in range(blocks)]
        depth += 32 * blocks
    return [*parts, nn.BatchNorm2d(depth), nn.ReLU(), *classify(depth)]


INFERENCE: dict[str, Callable[[], list[nn.Module]]] = {
    "resnet50": resnet50,
    "mobilenet-v2": partial(inverted_residuals, False),
    "efficientnet-b0": partial(inverted_residuals, True),
    "densenet121": densenet121,
    "minilm": lambda: [*encoder(6, 384, 12, 30522), nn.Linear(384, 10)],
    "lstm": lambda: [*lstm(), nn.Linear(256, 10)],
    "recommender": lambda: [*recommender(), nn.Linear(256, 10)],
}

# For training: the layers before the last, how many features they give, the optimizer.
MODELS: dict[str, tuple[Callable[[], list[nn.Module]], int, Any]] = {
    "resnet20": (resnet20, 64, partial(optim.SGD, lr=0.01, momentum=0.9, fused=True)),
    "separable": (separable, 256, partial(optim.RMSprop, lr=0.001)),
    "transformer": (partial(encoder, 4, 256, 4, 8000), 256, partial(optim.Adam, fused=True)),
    "lstm": (lstm, 256, partial(optim.Adam, fused=True)),
    "recommender": (recommender, 256, partial(optim.Adagrad, lr=0.001)),
}


def runner(name: str, device: str, x: Any, labels: Any = None) -> Callable[[], object]:
    """One run on NumPy arrays, with the copies to and from the device. With labels, it trains."""
    if labels is None:
        model = nn.Sequential(*INFERENCE[name]()).eval()
    else:
        build, features, rule = MODELS[name]
        model = nn.Sequential(*build(), nn.Linear(features, 10))
    model, x = model.to(device), torch.from_numpy(x)
    if x.ndim == 4:
        model, x = model.to(memory_format=torch.channels_last), x.permute(0, 3, 1, 2)
    if labels is None:
        infer: Callable[[], object] = torch.inference_mode()(lambda: model(x.to(device)).cpu())
        return infer
    optimizer, labels = rule(model.parameters()), torch.from_numpy(labels).long()

    def train() -> object:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x.to(device)), labels.to(device))
        loss.backward()
        optimizer.step()
        return loss.item()

    return train
