"""What Python adds to a call from C++, and how long `import opdock` takes."""

import argparse
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path
from typing import Any

import numpy as np

import opdock

SAVED_MODEL = """meta_graphs {
  graph_def { %s }
  meta_info_def { tags: "serve" }
  signature_def { key: "serving_default" value {
    inputs { key: "x" value { name: "x:0" } } outputs { key: "y" value { name: "y:0" } } } }
}"""


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def report_calls(folder: Path, program: str) -> None:
    scope = opdock.Scope()
    opdock.ops.Neg(scope.named("y"), opdock.ops.Placeholder(scope.named("x"), "float32"))
    (folder / "saved_model.pbtxt").write_text(SAVED_MODEL % scope.graph.to_text())
    model = opdock.load(folder)
    names: dict[str, Any] = {
        "model": model,
        "session": model.session,
        "value": np.arange(4, dtype=np.float32),
    }
    names |= {name: model.graph.output(name) for name in "xy"}
    assert model(x=names["value"])["y"].tolist() == [0, -1, -2, -3]

    statements = ["session.run(y, {x: value})", "model(x=value)"]
    for statement, native in zip(statements, output_of(program, folder).split(), strict=True):
        python = min(timeit.repeat(statement, number=2000, repeat=40, globals=names)) / 2000 * 1e6
        cpp = float(native) / 1000
        print(f"{statement}: {python:.2f} us; from C++ {cpp:.2f} us; {python - cpp:.2f} us more")


def import_seconds(modules: str) -> float:
    program = (
        f"import time; t = time.perf_counter(); import {modules}; print(time.perf_counter() - t)"
    )
    return min(float(output_of(sys.executable, "-c", program)) for _ in range(5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--call-cost", default="build/bin/call-cost", help="the C++ side")
    parser.add_argument("--imports", action="store_true", help="time imports; needs TensorFlow")
    arguments = parser.parse_args()
    if arguments.imports:
        peer = import_seconds("tensorflow")
        print(f"import tensorflow: {peer * 1000:.0f} ms")
        for modules in ("opdock", "opdock, numpy", "opdock.ops, opdock.train, numpy"):
            seconds = import_seconds(modules)
            print(f"import {modules}: {seconds * 1000:.0f} ms, {peer / seconds:.0f} times quicker")
    else:
        with tempfile.TemporaryDirectory() as folder:
            report_calls(Path(folder), arguments.call_cost)


if __name__ == "__main__":
    main()
