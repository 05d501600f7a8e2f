"""Times ResNet50 and MiniLM on more and more of the CPU's cores, beside eager PyTorch.

The models have their layers and sizes with seeded weights, and batch norms are folded into biases.
Each figure comes from a process of its own, which may use only that many cores.
"""

from __future__ import annotations

import argparse
import ctypes
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from c_api import Graph, Output

Work = Callable[[], object]

STAGES = [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]  # width, blocks and first stride
LAYERS, LENGTH, WIDTH, HEADS = 6, 128, 384, 12


class Ours:
    def __init__(self, library: str) -> None:
        self.graph = Graph(ctypes.CDLL(library))
        self.add = self.graph.add

    def weights(self, *dims: int) -> Output:
        bound = float(np.sqrt(3 * dims[-1] / np.prod(dims)))
        return self.graph.variable(dims, -bound, bound).value

    def sizes(self, *values: int) -> Output:
        return self.graph.constant(values, "int32")

    def conv(self, x: Output, depth: int, width: int, size: int, stride: int = 1) -> Output:
        kernel, strides = self.weights(size, size, depth, width), [1, stride, stride, 1]
        y = self.add("Conv2D", x, kernel, strides=strides, padding="SAME")
        return self.add("BiasAdd", y, self.weights(width))

    def dense(self, x: Output, depth: int, width: int) -> Output:
        y = self.add("MatMul", x, self.weights(depth, width))
        return self.add("BiasAdd", y, self.weights(width))

    def resnet50(self) -> Work:
        add, depth = self.add, 64
        x = self.conv(self.graph.input(np.ones([1, 224, 224, 3], "float32")), 3, depth, 7, 2)
        x = add("MaxPool", add("Relu", x), ksize=[1, 3, 3, 1], strides=[1, 2, 2, 1], padding="SAME")
        for width, blocks, first in STAGES:
            for stride in [first] + [1] * (blocks - 1):
                side = x if depth == 4 * width else self.conv(x, depth, 4 * width, 1, stride)
                y = add("Relu", self.conv(x, depth, width, 1, stride))
                y = add("Relu", self.conv(y, width, width, 3))
                depth = 4 * width
                x = add("Relu", add("AddV2", side, self.conv(y, width, depth, 1)))
        return self.graph.runner([self.dense(add("Mean", x, self.sizes(1, 2)), depth, 1000)])

    def layer_norm(self, x: Output) -> Output:
        add = self.add
        mean = add("Mean", x, self.sizes(1), keep_dims=True)
        variance = add("Mean", add("SquaredDifference", x, mean), self.sizes(1), keep_dims=True)
        deviation = add("Sqrt", add("AddV2", variance, self.graph.constant(1e-5)))
        normal = add("RealDiv", add("Sub", x, mean), deviation)
        return add("AddV2", add("Mul", normal, self.weights(WIDTH)), self.weights(WIDTH))

    def minilm(self) -> Work:
        add, number = self.add, self.graph.constant
        x = self.graph.input(np.random.default_rng(1).random([LENGTH, WIDTH], "float32"))
        for _ in range(LAYERS):
            by_head = self.sizes(1, LENGTH, HEADS, -1)
            q, k, v = (add("Reshape", self.dense(x, WIDTH, WIDTH), by_head) for _ in "qkv")
            scores = add("Mul", add("Einsum", [k, q], equation="aecd,abcd->acbe"), number(0.18))
            mixed = add("Einsum", [add("Softmax", scores), v], equation="acbe,aecd->abcd")
            y = self.dense(add("Reshape", mixed, self.sizes(LENGTH, WIDTH)), WIDTH, WIDTH)
            x = self.layer_norm(add("AddV2", x, y))
            y = self.dense(x, WIDTH, 4 * WIDTH)
            tail = add("Erfc", add("Mul", add("Neg", y), number(np.sqrt(0.5))))
            y = self.dense(add("Mul", add("Mul", number(0.5), y), tail), 4 * WIDTH, WIDTH)
            x = self.layer_norm(add("AddV2", x, y))
        return self.graph.runner([x])


def pytorch(name: str, cores: int) -> Work:
    import torch
    from torch import nn
    from torch_models import layer

    def block(depth: int, width: int, stride: int) -> nn.Module:
        main = nn.Sequential(
            nn.Conv2d(depth, width, 1, stride), nn.ReLU(inplace=True),
            nn.Conv2d(width, width, 3, 1, 1), nn.ReLU(inplace=True), nn.Conv2d(width, 4 * width, 1),
        )  # fmt: skip
        side = nn.Identity() if depth == 4 * width else nn.Conv2d(depth, 4 * width, 1, stride)
        return layer(lambda x: torch.relu_(main(x).add_(side(x))), main, side)

    torch.set_num_threads(cores)
    torch.set_grad_enabled(False)
    parts: list[Any]
    if name == "minilm":
        sizes, x = (WIDTH, HEADS, 4 * WIDTH), torch.rand(1, LENGTH, WIDTH)
        parts = [
            nn.TransformerEncoderLayer(*sizes, 0.0, "gelu", batch_first=True) for _ in range(LAYERS)
        ]
    else:
        depth, x = 64, torch.rand(1, 224, 224, 3).permute(0, 3, 1, 2)
        parts = [nn.Conv2d(3, depth, 7, 2, 3), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
        for width, blocks, first in STAGES:
            parts += [block(depth, width, first)]
            depth = 4 * width
            parts += [block(depth, width, 1) for _ in range(blocks - 1)]
        parts += [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(depth, 1000)]
    model = nn.Sequential(*parts).to(memory_format=torch.channels_last).eval()
    return lambda: model(x)


def median_seconds(work: Work, runs: int) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="the path of libtensorflow.so.2")
    parser.add_argument("--runs", type=int, default=15)
    parser.add_argument("--side", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    cpus = sorted(os.sched_getaffinity(0))
    if options.side:
        engine, name = options.side
        ours = engine == "opdock"
        work = getattr(Ours(options.library), name)() if ours else pytorch(name, len(cpus))
        print(median_seconds(work, options.runs))
        return

    def measure(engine: str, name: str, cores: int) -> float:
        taskset = ["taskset", "--cpu-list", ",".join(map(str, cpus[:cores]))]
        command = [*taskset, sys.executable, *sys.argv, "--side", engine, name]
        return float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    print(f"{'model':10}{'cores':>6}{'ours, ms':>10}{'scaling':>9}{'peer, ms':>10}{'scaling':>9}")
    for name in ["resnet50", "minilm"]:
        alone: list[float] = []
        for cores in sorted({min(count, len(cpus)) for count in (1, 4, 16)}):
            times = [measure(engine, name, cores) for engine in ("opdock", "pytorch")]
            alone = alone or times
            cells = (f"{t * 1e3:10.2f}{one / t:9.2f}" for t, one in zip(times, alone, strict=True))
            print(f"{name:10}{cores:6}", *cells, sep="", flush=True)


if __name__ == "__main__":
    main()
