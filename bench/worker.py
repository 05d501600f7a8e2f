"""`worker.py ENGINE WORKLOAD` is one side of a comparison. ENGINE is a name, or a library's path.

It prints a line of JSON about its first runs. Then, for each line of its input, it runs for that
many seconds and prints the median time. Engines are imported late, since no Python has them all.
"""

from __future__ import annotations

import ctypes
import json
import os
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

THREADS = len(os.sched_getaffinity(0))

# What to time, and what gives a result to compare.
Runners = tuple[Callable[[], object], Callable[[], Any]]


def c_api(library: ctypes.CDLL, workload: Path, feed: dict[str, Any]) -> Runners:
    from c_api import Graph
    from workloads import GROUPS

    if feed:
        graph, ports = Graph(library, workload), json.loads((workload / "ports.json").read_text())
        graph.feeds = [(graph.find(ports[name]), graph.tensor(x)) for name, x in feed.items()]
        result = graph.find(ports["y"])
        run = graph.runner([result])
    else:
        graph = Graph(library)
        run, result = GROUPS[workload.parent.name][workload.name](graph)
    return run, lambda: graph.fetch(result).ravel()


def onnxruntime(folder: Path, x: Any) -> Callable[[], Any]:
    import onnxruntime as ort

    ort.disable_telemetry_events()
    options = ort.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = ort.InferenceSession(folder / "model.onnx", options, ["CPUExecutionProvider"])
    feed = {session.get_inputs()[0].name: x}
    return lambda: session.run(None, feed)[0]


def openvino(folder: Path, x: Any) -> Callable[[], Any]:
    import openvino as ov

    model = ov.Core().read_model(folder / "model.onnx")
    model.reshape(list(x.shape))
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
    request = ov.Core().compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer(x, share_inputs=True)[0]


def litert(folder: Path, x: Any) -> Callable[[], Any]:
    from ai_edge_litert.interpreter import Interpreter

    threads = int(os.environ.get("LITERT_THREADS", THREADS))
    lite = Interpreter(model_path=str(folder / "model.tflite"), num_threads=threads)
    lite.allocate_tensors()
    source, result = lite.get_input_details()[0]["index"], lite.get_output_details()[0]["index"]

    def run() -> Any:
        lite.set_tensor(source, x)
        lite.invoke()
        return lite.get_tensor(result)

    return run


def pytorch(folder: Path, x: Any, labels: Any) -> Callable[[], Any]:
    """Gives no result to compare, since its weights are its own."""
    import torch
    from torch_models import runner

    torch.set_flush_denormal(True)
    step = runner(folder.name, "cpu", x, labels)

    def run() -> Any:
        step()
        return []

    return run


def usage() -> tuple[float, float]:
    """The time in seconds, and the peak of resident memory in MiB."""
    kib = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return time.perf_counter(), int(kib) / 1024


def main(engine: str, workload: Path) -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # what an engine prints is no answer
    marks = [usage()]
    # First, so that the library gets its own dependencies and not NumPy's.
    library = ctypes.CDLL(engine) if "/" in engine else None
    marks.append(usage())
    import numpy as np
    import workloads  # noqa: F401  (imported outside the time of the start)

    feed = {path.stem: np.load(path) for path in workload.glob("*.npy")}
    marks.append(usage())
    if library:
        run, result = c_api(library, workload, feed)
    else:
        run = result = globals()[engine](workload, **feed)
    run()
    marks.append(usage())
    seconds, mib = ((b - a) + (d - c) for a, b, c, d in zip(*marks, strict=True))
    run()
    values = np.ravel(result())
    sample = values[:: values.size // 4096 | 1].tolist()
    print(json.dumps([sample, seconds, mib]), file=answers)

    for line in sys.stdin:
        times: list[float] = []
        end = time.perf_counter() + float(line)
        while len(times) < 3 or time.perf_counter() < end:
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
        print(statistics.median(times), file=answers)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
