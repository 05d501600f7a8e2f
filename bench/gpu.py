"""Times opdock beside PyTorch on one GPU, in float32.

For single kernels, OPDOCK_CONFIG must turn folding off. A race against `copy` gives a kernel's
share of the bandwidth.
"""

from __future__ import annotations

import argparse
import ctypes
import itertools
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch_models
import workloads
import zoo
from c_api import Attr, Graph, Output
from torch.nn import functional

Work = Callable[[], object]

RULES = workloads.RULES | {
    "AdagradV2": "vvssg", "Ftrl": "vvvgsssp", "KerasMomentum": "vvsgd",
    "AdamWithAmsgrad": "vvvvddsddsg", "AdaMax": "vvvdsddsg",
}  # fmt: skip


@dataclass
class Race:
    name: str
    target: float  # for the peer's time over ours
    ours: Work
    peer: Work
    peer_scale: float = 1  # how many times the peer's work ours is
    is_right: bool = True


class Benchmark:
    def __init__(self, library: str, rehearsal: bool) -> None:
        self.path, self.library = library, ctypes.CDLL(library)
        self.device = "cpu" if rehearsal else "cuda"
        self.elements = 1 << (12 if rehearsal else 26)
        self.round_seconds = 0 if rehearsal else 0.05
        self.shrink = 8 if rehearsal else 1
        self.rounds = 1 if rehearsal else 5

        # Sessions share the GPU's one stream, so a fetch from any of them waits for all.
        fence = Graph(self.library)
        self.wait_for_ours = fence.runner(fetches=[fence.add("Neg", fence.variable([1]).value)])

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
            [measure(*side, n) for side, n in zip(sides, calls, strict=True)]
            for _ in range(self.rounds)
        ]
        ours, peer = (statistics.median(times) for times in zip(*rounds, strict=True))
        return ours, peer * race.peer_scale

    def update(self, graph: Graph, rule: str, variables: int, size: int) -> Work:
        targets = [
            workloads.update(graph, rule, RULES[rule], graph.variable([size]), gradient.value)
            for gradient in [graph.variable([size]) for _ in range(variables)]
        ]
        return graph.runner(targets=targets)

    def fused_adam(self, variables: int, size: int) -> Work:
        weights = [torch.rand(size, device=self.device) for _ in range(variables)]
        for weight in weights:
            weight.grad = torch.rand_like(weight)
        step: Work = torch.optim.Adam(weights, fused=True).step
        return step

    def copy(self) -> Work:
        source = torch.rand(self.elements, device=self.device)
        target = torch.empty_like(source)
        return lambda: target.copy_(source)

    def passes(self) -> Iterator[Race]:
        """Kernels whose speed is that of the memory."""
        copy, side = self.copy(), int(self.elements**0.5)
        with closing(Graph(self.library)) as graph:
            add = graph.add
            x, other = (graph.variable([self.elements // 1024, 1024]).value for _ in range(2))
            row = graph.variable([1024]).value

            def sizes(*values: int) -> Output:
                return graph.constant(values, "int32")

            mean = add("Mean", x, sizes(1), keep_dims=True)
            variance = add("Mean", add("SquaredDifference", x, mean), sizes(1), keep_dims=True)
            inverse = add("Rsqrt", add("AddV2", variance, graph.constant(1e-5)))
            gate = add("Tanh", add("AddV2", add("Mul", x, row), other))
            square = add("Reshape", x, sizes(side, side))
            images = add("Reshape", x, sizes(-1, 32, 32, 4 if side < 1024 else 64))
            pool: dict[str, Attr] = {
                "ksize": [1, 3, 3, 1],
                "strides": [1, 2, 2, 1],
                "padding": "SAME",
            }
            pooled = graph.variable(
                graph.fetch(add("Shape", add("MaxPool", images, **pool))).tolist()
            ).value
            # The target, the result, and how many tensors of x's size it must read and write.
            kernels = {
                "a chain of four ops": (0.9, add("Mul", gate, x), 3),
                "Sum of rows": (0.75, add("Sum", x, sizes(1)), 1),
                "Sum of columns": (0.75, add("Sum", x, sizes(0)), 1),
                "Sum of all": (0.75, add("Sum", x, sizes(0, 1)), 1),
                "Softmax": (0.75, add("Softmax", x), 2),
                "layer norm": (0.75, add("Mul", add("Mul", add("Sub", x, mean), inverse), row), 2),
                "Transpose": (0.75, add("Transpose", square, sizes(1, 0)), 2),
                "ConcatV2": (0.75, add("ConcatV2", [x, other], graph.constant(1, "int32")), 4),
                "MaxPoolGrad": (0.5, add("MaxPoolGrad", images, pooled, pooled, **pool), 2.25),
            }  # fmt: skip
            for name, (target, result, tensors) in kernels.items():
                yield Race(
                    f"{name} / copy", target, graph.runner(targets=[result]), copy, tensors / 2
                )

    def models(self, folder: Path) -> Iterator[Race]:
        """Both sides upload the inputs and read the result. Ours must be that of the CPU."""
        command = [sys.executable, zoo.__file__, "results", self.path, str(folder)]
        on_cpu = subprocess.run(
            command, check=True, stdout=subprocess.PIPE, env=os.environ | {"OPDOCK_CONFIG": ""}
        )
        for model, wanted in zip(zoo.packed(folder), json.loads(on_cpu.stdout), strict=True):
            graph, result, inputs = zoo.load(self.library, model)
            with closing(graph):
                is_right = np.allclose(graph.fetch(result), wanted, 0, 2e-3 * np.abs(wanted).max())
                peer = torch_models.runner(model.name, self.device, **inputs)
                name, target = (
                    f"{model.parent.name}/{model.name} / eager",
                    1 if "labels" in inputs else 1.5,
                )
                yield Race(name, target, graph.runner([result]), peer, is_right=is_right)

    def updates(self) -> Iterator[Race]:
        copy = self.copy()
        for rule, inputs in RULES.items():
            with closing(Graph(self.library)) as graph:
                ours = self.update(graph, rule, 1, self.elements)
                copies = inputs.count("v") + 0.5  # the gradient is only read
                yield Race(f"{rule} / copy", 0.9, ours, copy, copies)
        for variables, size, goal in [(1, self.elements, 1), (200, 1024, 3)]:
            with closing(Graph(self.library)) as graph:
                ours = self.update(graph, "Adam", variables, size)
                peer = self.fused_adam(variables, size)
                yield Race(f"Adam, {variables} x {size} / fused Adam", goal, ours, peer)

    def pooling(self, graph: Graph, name: str, pool: workloads.Pooling) -> Race:
        dims = [pool.dims[0] // self.shrink, *pool.dims[1:]]
        pooled = pool.add(graph, graph.variable(pool.arrange(*dims)).value)
        x = torch.rand(dims, device=self.device)
        if pool.layout == "NHWC":
            x = x.contiguous(memory_format=torch.channels_last)
        pad = pool.window // 2 if pool.padding == "SAME" else 0
        return Race(
            f"AvgPool {name}",
            1,
            graph.runner(targets=[pooled]),
            lambda: functional.avg_pool2d(
                x, pool.window, pool.stride, pad, count_include_pad=False
            ),
        )

    def poolings(self) -> Iterator[Race]:
        for name, pool in workloads.POOLINGS.items():
            with closing(Graph(self.library)) as graph:
                yield self.pooling(graph, name, pool)

    def training(self) -> Iterator[Race]:
        """The network of examples/fashion_mnist.cc. Both sides upload a batch and read the loss."""
        batch = 64 // self.shrink
        ours, _ = workloads.classifier(Graph(self.library), [16, 32], batch)

        nn = torch.nn
        model = nn.Sequential(
            nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.AvgPool2d(2),
            nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.AvgPool2d(2),
            nn.Flatten(), nn.Linear(1568, 128), nn.ReLU(), nn.Linear(128, 10),
        ).to(self.device)  # fmt: skip
        optimizer = torch.optim.Adam(model.parameters(), fused=True)
        inputs = torch.rand(batch, 1, 28, 28)
        targets = torch.arange(batch) % 10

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
    parser.add_argument("--zoo", type=Path, help="time only the models that zoo.py packed here")
    parser.add_argument("--rehearsal", action="store_true", help="small sizes, PyTorch on the CPU")
    options = parser.parse_args()

    torch.backends.cudnn.allow_tf32 = False  # as in opdock
    benchmark = Benchmark(options.library, options.rehearsal)
    where = "a rehearsal" if options.rehearsal else torch.cuda.get_device_name()
    print(f"PyTorch {torch.__version__}, {where}")
    print(f"{'work / peer':44}{'ours, us':>11}{'peer, us':>11}{'speedup':>9}{'target':>8}")
    groups = [benchmark.passes(), benchmark.updates(), benchmark.poolings(), benchmark.training()]
    if options.pooling or options.zoo:
        groups = [benchmark.models(options.zoo) if options.zoo else benchmark.poolings()]
    wrong = []
    for race in itertools.chain(*groups):
        ours, peer = benchmark.time(race)
        verdict = "" if options.rehearsal or peer / ours >= race.target else "  MISSED"
        if not race.is_right:
            verdict = "  WRONG"
            wrong.append(race.name)
        figures = f"{ours * 1e6:11.1f}{peer * 1e6:11.1f}{peer / ours:9.2f}{race.target:8.2f}"
        print(f"{race.name:44}{figures}{verdict}", flush=True)
    if wrong:
        sys.exit(f"These did not give the CPU's result: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
