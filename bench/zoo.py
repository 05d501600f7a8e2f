"""Takes the models of models.py to another machine without their weights, which it seeds there.

zoo.py pack LIBRARY MODELS FOLDER   packs the exports in MODELS into FOLDER
zoo.py results LIBRARY FOLDER       prints the first result of each packed model, as JSON
"""

from __future__ import annotations

import ctypes as c
import json
import shutil
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from c_api import DTYPES, Array, Graph, Output, Type

GROUPS = ["infer", "train"]


def handles(graph: Graph) -> Iterator[tuple[str, Output, int]]:
    """The name, the handle and the dtype of each variable."""
    position, dtype = c.c_size_t(0), c.c_int()
    while node := graph.new("TF_GraphNextOperation", graph.graph, c.byref(position)):
        if c.string_at(graph.new("TF_OperationOpType", node)) == b"VarHandleOp":
            graph.lib.TF_OperationGetAttrType(node, b"dtype", c.byref(dtype), graph.status)
            name = c.string_at(graph.new("TF_OperationName", node)).decode()
            yield name, Output(node, 0), dtype.value


def describe(values: Array) -> dict[str, Any]:
    """Weights keep their spread. A vector keeps only its mean, so that variances stay positive."""
    spread = float(values.std() * 3**0.5) if values.ndim > 1 else 0
    mean = float(values.mean())
    return {
        "dims": values.shape,
        "dtype": values.dtype.name,
        "range": [mean - spread, mean + spread],
    }


def seeded(description: dict[str, Any], seed: int) -> Array:
    low, high = description["range"]
    shares = np.random.default_rng(seed).random(description["dims"], np.float32)
    return np.asarray(low + (high - low) * shares, description["dtype"])


def pack(library: c.CDLL, export: Path, folder: Path) -> None:
    folder.mkdir(parents=True)
    for name in ("saved_model.pb", "ports.json"):
        shutil.copy(export / name, folder)
    inputs = {file.stem: np.load(file) for file in export.glob("*.npy")}
    seeds = {
        "inputs": {
            name: describe(x) | {"range": [float(x.min()), float(x.max())]}
            for name, x in inputs.items()
        },
        "variables": {},
    }
    with closing(Graph(library, export)) as graph:
        for name, handle, dtype in list(handles(graph)):
            is_set = graph.fetch(graph.add("VarIsInitializedOp", handle))
            if is_set and dtype in DTYPES.values():
                value = graph.fetch(graph.add("ReadVariableOp", handle, dtype=Type(dtype)))
                seeds["variables"][name] = describe(value)
    (folder / "seeds.json").write_text(json.dumps(seeds))


def load(library: c.CDLL, folder: Path) -> tuple[Graph, Output, dict[str, Array]]:
    """A packed model with its variables set, its result, and the inputs that each run feeds."""
    ports = json.loads((folder / "ports.json").read_text())
    seeds = json.loads((folder / "seeds.json").read_text())
    graph = Graph(library, folder)
    assignments = []
    for seed, (name, description) in enumerate(seeds["variables"].items()):
        value = graph.input(seeded(description, seed))
        assignments.append(graph.add("AssignVariableOp", graph.find(f"{name}:0"), value))
    graph.runner(targets=assignments)()
    for _, tensor in graph.feeds:
        library.TF_DeleteTensor(tensor)
    inputs = {name: seeded(description, 0) for name, description in seeds["inputs"].items()}
    graph.feeds = [(graph.find(ports[name]), graph.tensor(x)) for name, x in inputs.items()]
    return graph, graph.find(ports["y"]), inputs


def packed(folder: Path) -> list[Path]:
    return sorted(seeds.parent for seeds in folder.glob("*/*/seeds.json"))


def main(command: str, library: str, *folders: str) -> None:
    if command == "pack":
        models, folder = folders
        for group in GROUPS:
            for ports in Path(models, group).glob("*/ports.json"):
                pack(c.CDLL(library), ports.parent, Path(folder, group, ports.parent.name))
        return
    results = []
    for model in packed(Path(*folders)):
        graph, result, _ = load(c.CDLL(library), model)
        with closing(graph):
            results.append(graph.fetch(result).tolist())
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
