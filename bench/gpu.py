"""Times opdock beside PyTorch on one GPU. OPDOCK_CONFIG must turn folding off."""

from __future__ import annotations

import argparse
import ctypes
import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import torch
from c_api import FLOAT32, INT64, Graph, Output, Shape, Type
from torch.nn import functional

Work = Callable[[], object]

# A rule's inputs: v is a variable, g the gradient, s a scalar, p a power and n the step.
RULES = {
    "GradientDescent": "vsg", "ProximalGradientDescent": "vsssg", "Adadelta": "vvvsssg",
    "Adagrad": "vvsg", "AdagradV2": "vvssg", "ProximalAdagrad": "vvsssg", "AdagradDA": "vvvgsssn",
    "Ftrl": "vvvgsssp", "FtrlV2": "vvvgssssp", "Momentum": "vvsgs", "KerasMomentum": "vvsgs",
    "Adam": "vvvssssssg", "AdamWithAmsgrad": "vvvvssssssg", "AdaMax": "vvvsssssg",
    "RMSProp": "vvvssssg", "CenteredRMSProp": "vvvvssssg", "AddSign": "vvssssg",
    "PowerSign": "vvssssg",
}  # fmt: skip

# The sizes N, C, H and W, the window, the stride, the padding and the layout.
POOLINGS = [
    ([32, 128, 56, 56], 2, 2, "VALID", "NHWC"),
    ([32, 192, 35, 35], 3, 1, "SAME", "NHWC"),
    ([32, 2048, 7, 7], 7, 1, "VALID", "NHWC"),
    ([8, 3, 224, 224], 2, 2, "VALID", "NHWC"),
    ([32, 128, 56, 56], 2, 2, "VALID", "NCHW"),
    ([32, 192, 35, 35], 3, 1, "SAME", "NCHW"),
]


@dataclass
class Race:
    name: str
    target: float  # for the peer's time over ours
    ours: Work
    peer: Work
    peer_scale: float = 1  # how many times the peer's work ours is


class Benchmark:
    def __init__(self, library: str, rehearsal: bool) -> None:
        self.library = ctypes.CDLL(library)
        self.device = "cpu" if rehearsal else "cuda"
        self.elements = 1 << (12 if rehearsal else 26)
        self.round_seconds = 0 if rehearsal else 0.05
        self.shrink = 8 if rehearsal else 1

        # Sessions share the GPU's one stream, so a fetch from any of them waits for all.
        fence = Graph(self.library)
        self.wait_for_ours = fence.runner(fetches=[fence.add("Neg", fence.variable([1])[1])])

    def wait_for_peer(self) -> None:
        if self.device == "cuda":
            torch.cuda.synchronize()

    def time(self, race: Race) -> tuple[float, float]:
        """The median seconds of one call on each side, over rounds that take turns."""

        def measure(work: Work, wait: Work, calls: int) -> float:
            start = time.perf_counter()
            for _ in range(calls):
                work()
            wait()
            return (time.perf_counter() - start) / calls

        sides = [(race.ours, self.wait_for_ours), (race.peer, self.wait_for_peer)]
        calls = []
        for side in sides:
            measure(*side, 3)
            calls.append(int(self.round_seconds / measure(*side, 3)) + 1)
        rounds = [
            [measure(*side, n) for side, n in zip(sides, calls, strict=True)] for _ in range(5)
        ]
        ours, peer = (statistics.median(times) for times in zip(*rounds, strict=True))
        return ours, peer * race.peer_scale

    def update(self, graph: Graph, rule: str, variables: int, size: int) -> Work:
        scalars = {
            "s": graph.constant(0.5),
            "p": graph.constant(-0.5),
            "n": graph.constant(3, "int64"),
        }

        def argument(kind: str) -> Output:
            return scalars[kind] if kind in scalars else graph.variable([size])["vg".index(kind)]

        op = f"ResourceApply{rule}"
        targets = [graph.add(op, *map(argument, RULES[rule])) for _ in range(variables)]
        return graph.runner(targets=targets)

    def fused_adam(self, variables: int, size: int) -> Work:
        weights = [torch.rand(size, device=self.device) for _ in range(variables)]
        for weight in weights:
            weight.grad = torch.rand_like(weight)
        step: Work = torch.optim.Adam(weights, fused=True).step
        return step

    def updates(self) -> Iterator[Race]:
        source = torch.rand(self.elements, device=self.device)
        target = torch.empty_like(source)
        for rule, inputs in RULES.items():
            with closing(Graph(self.library)) as graph:
                ours = self.update(graph, rule, 1, self.elements)
                copies = inputs.count("v") + 0.5  # the gradient is only read
                yield Race(f"{rule} / copy", 0.9, ours, lambda: target.copy_(source), copies)
        for variables, size, goal in [(1, self.elements, 1), (200, 1024, 3)]:
            with closing(Graph(self.library)) as graph:
                ours = self.update(graph, "Adam", variables, size)
                peer = self.fused_adam(variables, size)
                yield Race(f"Adam, {variables} x {size} / fused Adam", goal, ours, peer)

    def pooling(
        self, graph: Graph, dims: list[int], window: int, stride: int, padding: str, layout: str
    ) -> Race:
        def arrange(n: int, c: int, h: int, w: int) -> list[int]:
            return [n, h, w, c] if layout == "NHWC" else [n, c, h, w]

        dims = [dims[0] // self.shrink, *dims[1:]]
        pooled = graph.add(
            "AvgPool", graph.variable(arrange(*dims))[1], padding=padding, data_format=layout,
            ksize=arrange(1, 1, window, window), strides=arrange(1, 1, stride, stride),
        )  # fmt: skip
        x = torch.rand(dims, device=self.device)
        if layout == "NHWC":
            x = x.contiguous(memory_format=torch.channels_last)
        pad = window // 2 if padding == "SAME" else 0
        return Race(
            f"AvgPool {layout} {arrange(*dims)} {window}x{window}",
            1,
            graph.runner(targets=[pooled]),
            lambda: functional.avg_pool2d(x, window, stride, pad, count_include_pad=False),
        )

    def poolings(self) -> Iterator[Race]:
        for case in POOLINGS:
            with closing(Graph(self.library)) as graph:
                yield self.pooling(graph, *case)

    def training(self) -> Iterator[Race]:
        """The network of examples/fashion_mnist.cc. Both sides upload a batch and read the loss."""
        random = np.random.default_rng(0)
        batch = 64 // self.shrink
        images = random.random((batch, 28, 28, 1), np.float32)
        labels = random.integers(0, 10, batch)

        graph = Graph(self.library)
        weights: list[tuple[Output, Output, list[int]]] = []

        def weight(*dims: int) -> Output:
            weights.append((*graph.variable(dims, 0.01), list(dims)))
            return weights[-1][1]

        x = fed_images = graph.add("Placeholder", dtype=Type(FLOAT32), shape=Shape([-1, 28, 28, 1]))
        fed_labels = graph.add("Placeholder", dtype=Type(INT64), shape=Shape([-1]))
        for depth, width in [(1, 16), (16, 32)]:
            x = graph.add("Conv2D", x, weight(3, 3, depth, width), strides=[1] * 4, padding="SAME")
            x = graph.add("Relu", graph.add("BiasAdd", x, weight(width)))
            x = graph.add("AvgPool", x, ksize=[1, 2, 2, 1], strides=[1, 2, 2, 1], padding="VALID")
        x = graph.add("Reshape", x, graph.constant([-1, 1568], "int32"))
        x = graph.add("BiasAdd", graph.add("MatMul", x, weight(1568, 128)), weight(128))
        x = graph.add("Relu", x)
        x = graph.add("BiasAdd", graph.add("MatMul", x, weight(128, 10)), weight(10))
        x = graph.add("SparseSoftmaxCrossEntropyWithLogits", x, fed_labels)
        loss = graph.add("Mean", x, graph.constant(0, "int32"))
        scalars = [graph.constant(value) for value in (0.9, 0.999, 1e-3, 0.9, 0.999, 1e-7)]
        gradients = graph.gradients(loss, [value for _, value, _ in weights])
        updates = []
        for (handle, _, dims), gradient in zip(weights, gradients, strict=True):
            slots = [graph.variable(dims, 0)[0] for _ in "mv"]
            updates.append(graph.add("ResourceApplyAdam", handle, *slots, *scalars, gradient))
        ours = graph.runner([(fed_images, images), (fed_labels, labels)], [loss], updates)

        nn = torch.nn
        model = nn.Sequential(
            nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.AvgPool2d(2),
            nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.AvgPool2d(2),
            nn.Flatten(), nn.Linear(1568, 128), nn.ReLU(), nn.Linear(128, 10),
        ).to(self.device)  # fmt: skip
        optimizer = torch.optim.Adam(model.parameters(), fused=True)
        inputs = torch.from_numpy(images).reshape(batch, 1, 28, 28)
        targets = torch.from_numpy(labels)

        def peer() -> float:
            optimizer.zero_grad()
            value = functional.cross_entropy(model(inputs.to(self.device)), targets.to(self.device))
            torch.autograd.backward(value)
            optimizer.step()
            return float(value.item())

        yield Race("the demo's step / eager", 2, ours, peer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="the path of libtensorflow.so.2")
    parser.add_argument("--pooling", action="store_true", help="time only AvgPool")
    parser.add_argument("--rehearsal", action="store_true", help="small sizes, PyTorch on the CPU")
    options = parser.parse_args()

    torch.backends.cudnn.allow_tf32 = False  # as in opdock
    benchmark = Benchmark(options.library, options.rehearsal)
    where = "a rehearsal" if options.rehearsal else torch.cuda.get_device_name()
    print(f"PyTorch {torch.__version__}, {where}")
    print(f"{'work / peer':44}{'ours, us':>11}{'peer, us':>11}{'speedup':>9}{'target':>8}")
    others = [] if options.pooling else [benchmark.updates(), benchmark.training()]
    for race in itertools.chain(benchmark.poolings(), *others):
        ours, peer = benchmark.time(race)
        verdict = "" if options.rehearsal or peer / ours >= race.target else "  MISSED"
        figures = f"{ours * 1e6:11.1f}{peer * 1e6:11.1f}{peer / ours:9.2f}{race.target:8.1f}"
        print(f"{race.name:44}{figures}{verdict}", flush=True)


if __name__ == "__main__":
    main()
