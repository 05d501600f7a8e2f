"""Graphs that are built through the C API, so that each library gets the very same nodes."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import single_ops
from c_api import FLOAT32, INT64, STRING, Array, Graph, Output, Shape, Type, Variable

# What to time, and a float32 output by which the libraries' results are compared afterwards.
Workload = tuple[Callable[[], None], Output]

# A rule's inputs: v is a variable, g the gradient, n the step, and the others are SCALARS.
RULES = {
    "Adadelta": "vvvsdsg", "Adagrad": "vvsg", "AdagradDA": "vvvgsssn", "Adam": "vvvddsddsg",
    "AddSign": "vvsdddg", "CenteredRMSProp": "vvvvsddsg", "FtrlV2": "vvvgssssp",
    "GradientDescent": "vsg", "Momentum": "vvsgd", "PowerSign": "vvsdddg",
    "ProximalAdagrad": "vvsssg", "ProximalGradientDescent": "vsssg", "RMSProp": "vvvsddsg",
}  # fmt: skip
SCALARS = {"s": 0.01, "d": 0.9, "p": -0.5}  # small, a decay, a power
SPARSE_RULES = sorted(RULES.keys() - {"Adam", "AddSign", "GradientDescent", "PowerSign"})


class Pooling(NamedTuple):
    dims: list[int]  # N, C, H, W
    window: int
    stride: int
    padding: str
    layout: str

    def arrange(self, n: int, c: int, h: int, w: int) -> list[int]:
        return [n, h, w, c] if self.layout == "NHWC" else [n, c, h, w]

    def add(self, graph: Graph, x: Output) -> Output:
        return graph.add(
            "AvgPool", x, ksize=self.arrange(1, 1, self.window, self.window), padding=self.padding,
            strides=self.arrange(1, 1, self.stride, self.stride), data_format=self.layout,
        )  # fmt: skip


POOLINGS = {
    "nhwc-2x2": Pooling([32, 128, 56, 56], 2, 2, "VALID", "NHWC"),
    "nhwc-3x3": Pooling([32, 192, 35, 35], 3, 1, "SAME", "NHWC"),
    "nhwc-global": Pooling([32, 2048, 7, 7], 7, 1, "VALID", "NHWC"),
    "nhwc-rgb": Pooling([8, 3, 224, 224], 2, 2, "VALID", "NHWC"),
    "nchw-2x2": Pooling([32, 128, 56, 56], 2, 2, "VALID", "NCHW"),
    "nchw-3x3": Pooling([32, 192, 35, 35], 3, 1, "SAME", "NCHW"),
}


def random(*dims: int) -> Array:
    return np.random.default_rng(0).random(dims, np.float32) * 2 - 1


def words(rows: int, width: int, column: int) -> Array:
    ids = np.random.default_rng(column).zipf(1.2, (rows, width)) % 100_000
    return np.char.mod(f"column{column}=%d", ids).astype(object)


def update(graph: Graph, rule: str, kinds: str, variable: Variable, *gradient: Output) -> Output:
    """Adds an optimizer's op and its slots. `gradient` is dense, or values and their rows."""
    inputs = [variable.handle]
    for kind in kinds[1:]:
        if kind == "g":
            inputs += gradient
        elif kind == "v":
            inputs.append(graph.variable(variable.dims, 0.1, 0.2).handle)
        else:
            inputs.append(
                graph.constant(SCALARS[kind]) if kind != "n" else graph.constant(9, "int64")
            )
    form = "ResourceApply" if len(gradient) == 1 else "ResourceSparseApply"
    return graph.add(form + rule, *inputs)


def chain(graph: Graph, length: int) -> Workload:
    y = x = graph.input(random(16))
    for index in range(length):
        y = graph.add("AddV2", y, x) if index % 2 else graph.add("Tanh", y)
    return graph.runner([y]), y


def dense(graph: Graph, rule: str, size: int, count: int = 1) -> Workload:
    gradient = graph.input(random(size))
    variables = [graph.variable([size]) for _ in range(count)]
    targets = [update(graph, rule, RULES[rule], variable, gradient) for variable in variables]
    return graph.runner(targets=targets), variables[-1].value


def sparse(graph: Graph, rule: str) -> Workload:
    table = graph.variable([400_000, 64])
    rows = graph.input(np.random.default_rng(0).permutation(400_000)[:16_384])
    target = update(graph, rule, RULES[rule], table, graph.input(random(16_384, 64)), rows)
    updated = graph.add("ResourceGather", table.handle, rows, dtype=Type(FLOAT32))
    return graph.runner(targets=[target]), updated


def pooling(graph: Graph, pool: Pooling) -> Workload:
    y = pool.add(graph, graph.input(random(*pool.arrange(*pool.dims))))
    return graph.runner([y]), y


def crossed(graph: Graph, columns: Sequence[Output], hashed: bool) -> Output:
    """The values of a SparseCross."""
    dtype = Type(INT64 if hashed else STRING)
    node = graph.add(
        "SparseCross", [], [], [], list(columns), hashed_output=hashed, hash_key=956888297470,
        num_buckets=1_000_000 if hashed else 0, out_type=dtype, internal_type=dtype,
    )  # fmt: skip
    return Output(node.operation, 1)


def cross(graph: Graph, hashed: bool) -> Workload:
    values = crossed(graph, [graph.input(words(4096, width, width)) for width in (2, 3, 4)], hashed)
    ids = values if hashed else graph.add("StringToHashBucketFast", values, num_buckets=1000)
    return graph.runner([Output(values.operation, 0), values]), graph.add(
        "Cast", ids, DstT=Type(FLOAT32)
    )


def checkpoint(graph: Graph, count: int, size: int, restores: bool) -> Workload:
    """Saves to the working directory. The time of a save includes flushing it to disk."""
    prefix = graph.input(np.array("./model", object))
    names = graph.constant([f"layer{index}/kernel" for index in range(count)], "object")
    slices = graph.constant([""] * count, "object")
    saver = graph.add("SaveV2", prefix, names, slices, [graph.input(random(size))] * count)
    restored = graph.add("RestoreV2", prefix, names, slices, dtypes=Type(FLOAT32, count))
    save = graph.runner(targets=[saver])

    def save_and_flush() -> None:
        save()
        for name in [*os.listdir(), "."]:
            descriptor = os.open(name, os.O_RDONLY)
            os.fsync(descriptor)
            os.close(descriptor)

    if not restores:
        return save_and_flush, restored
    save()
    return graph.runner([Output(restored.operation, index) for index in range(count)]), restored


def classifier(graph: Graph, widths: list[int], batch: int) -> Workload:
    """An Adam step on 28x28 images, with the gradients that the library itself derives."""
    weights: list[Variable] = []

    def layer(op: str, x: Output, dims: list[int], **attrs: str | list[int]) -> Output:
        kernel, bias = (graph.variable(shape, -0.05, 0.05) for shape in (dims, dims[-1:]))
        weights.extend([kernel, bias])
        return graph.add("BiasAdd", graph.add(op, x, kernel.value, **attrs), bias.value)

    x, side, depth = graph.input(random(batch, 28, 28, 1)), 28, 1
    for width in widths:
        x = layer("Conv2D", x, [3, 3, depth, width], strides=[1] * 4, padding="SAME")
        x, side, depth = POOLINGS["nhwc-2x2"].add(graph, graph.add("Relu", x)), side // 2, width
    features = side * side * depth
    x = graph.add("Reshape", x, graph.constant([batch, features], "int32"))
    logits = layer("MatMul", graph.add("Relu", layer("MatMul", x, [features, 128])), [128, 10])
    labels = graph.input(np.eye(10, dtype=np.float32)[np.arange(batch) % 10])
    losses = graph.add("SoftmaxCrossEntropyWithLogits", logits, labels)
    loss = graph.add("Mean", losses, graph.constant(0, "int32"))
    pairs = zip(weights, graph.gradients(loss, [weight.value for weight in weights]), strict=True)
    updates = [update(graph, "Adam", RULES["Adam"], *pair) for pair in pairs]
    return graph.runner([loss], updates), logits


def click_model(graph: Graph) -> Workload:
    """An FTRL step of logistic regression over six hashed crosses of four string columns."""
    columns = [graph.input(words(1024, 1, column)) for column in range(4)]
    crosses = [crossed(graph, pair, True) for pair in itertools.combinations(columns, 2)]
    tables = [(graph.variable([1_000_000], -0.01, 0.01), ids) for ids in crosses]
    terms = [graph.add("ResourceGather", t.handle, ids, dtype=Type(FLOAT32)) for t, ids in tables]
    chance = graph.add("Sigmoid", graph.add("AddN", terms))
    error = graph.add("Sub", chance, graph.input(abs(random(1024))))
    updates = [update(graph, "FtrlV2", RULES["FtrlV2"], t, error, ids) for t, ids in tables]
    return graph.runner([chance], updates), chance


def one_key(graph: Graph, kind: str) -> Workload:
    """Removes one string from a table of 200,000, and inserts it again."""
    keys = np.char.mod("word%d", np.arange(200_000)).astype(object)
    reserved = [graph.constant(key, "object") for key in ("", "-") if "Dense" in kind]
    table = graph.add(kind, *reserved, key_dtype=Type(STRING), value_dtype=Type(FLOAT32))
    values = graph.constant(random(len(keys)))
    graph.initializers.append(
        graph.add("LookupTableInsertV2", table, graph.constant(keys, "object"), values)
    )
    key, value = graph.input(keys[:1]), graph.constant([2])
    remove = graph.runner(targets=[graph.add("LookupTableRemoveV2", table, key)])
    insert = graph.runner(targets=[graph.add("LookupTableInsertV2", table, key, value)])

    def run() -> None:
        remove()
        insert()

    return run, graph.add("LookupTableFindV2", table, key, graph.constant(0))


def one_string(graph: Graph) -> Workload:
    """Replaces one of a variable's 200,000 strings."""
    texts = np.char.mod("word%d", np.arange(200_000)).astype(object)
    handle = graph.add("VarHandleOp", dtype=Type(STRING), shape=Shape(texts.shape), shared_name="v")
    graph.initializers.append(
        graph.add("AssignVariableOp", handle, graph.constant(texts, "object"))
    )
    row = graph.constant([7], "int32")
    scatter = graph.add("ResourceScatterUpdate", handle, row, graph.input(texts[-1:]))
    length = graph.add("StringLength", graph.add("ResourceGather", handle, row, dtype=Type(STRING)))
    return graph.runner(targets=[scatter]), graph.add("Cast", length, DstT=Type(FLOAT32))


FILES = {"16x16MiB": (16, 1 << 22), "4000x4KiB": (4000, 1 << 10)}
GROUPS: dict[str, dict[str, Callable[[Graph], Workload]]] = {
    "overhead": {
        "one-op": partial(chain, length=1),
        "1000-ops": partial(chain, length=1000),
        "200-variables": partial(dense, rule="Adam", size=1024, count=200),
    },
    "dense-64k": {rule: partial(dense, rule=rule, size=1 << 16) for rule in RULES},
    "dense-16m": {rule: partial(dense, rule=rule, size=1 << 24) for rule in RULES},
    "sparse": {rule: partial(sparse, rule=rule) for rule in SPARSE_RULES},
    "avgpool": {name: partial(pooling, pool=pool) for name, pool in POOLINGS.items()},
    "cross": {"hashed": partial(cross, hashed=True), "strings": partial(cross, hashed=False)},
    "ops": {name: partial(single_ops.workload, name=name) for name in single_ops.NODES},
    "one-key": {
        "table": partial(one_key, kind="MutableHashTableV2"),
        "dense-table": partial(one_key, kind="MutableDenseHashTableV2"),
        "scatter": one_string,
    },
    "save": {
        k: partial(checkpoint, count=n, size=m, restores=False) for k, (n, m) in FILES.items()
    },
    "restore": {
        k: partial(checkpoint, count=n, size=m, restores=True) for k, (n, m) in FILES.items()
    },
    "train-small": {
        "cnn": partial(classifier, widths=[32, 64], batch=128),
        "mlp": partial(classifier, widths=[], batch=32),
        "click-model": click_model,
    },
}
