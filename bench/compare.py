"""Times opdock beside its peers, and prints the speed-ups as tables. bench/run starts this.

A peer is installed, and a group of models exported, when first needed. That takes micromamba.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import workloads

BENCH = Path(__file__).resolve().parent
PEERS = Path(os.environ["OPDOCK_PEERS"])
TOLERANCE = 2e-3  # of the largest element of TensorFlow's result
QUIET = {"TF_CPP_MIN_LOG_LEVEL": "3", "OPENBLAS_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}

# The packages from conda-forge, and then the arguments of each `pip install`. Without its
# dependencies, tf2onnx leaves protobuf as it is, and OpenVINO sends no telemetry.
ENVIRONMENTS = {
    "tensorflow": ["tensorflow-cpu=2.19.1 libtensorflow=2.19.1=cpu*",
                   "onnx<1.19 numpy<2.2", "--no-deps tf2onnx==1.17.0"],
    "engines": ["pytorch-cpu=2.13.0",
                "onnxruntime==1.32.0 ai-edge-litert==2.4.1", "--no-deps openvino==2026.5.1"],
}  # fmt: skip
INFERENCE_PEERS = ["openvino", "onnxruntime", "litert"]
# The groups of models.py, and who runs them beside TensorFlow.
MODEL_GROUPS = {"infer-small": INFERENCE_PEERS, "infer": INFERENCE_PEERS, "train": ["pytorch"]}
# An engine runs with each of its settings, and its best time counts.
SETTINGS: dict[str, list[dict[str, str]]] = {
    "tensorflow": [{"TF_ENABLE_ONEDNN_OPTS": "0"}, {"TF_ENABLE_ONEDNN_OPTS": "1"}],
    "litert": [{}, {"LITERT_THREADS": "1"}],
}


def environment(name: str) -> Path:
    folder = PEERS / name
    if not (folder / "done").exists():
        if not shutil.which("micromamba"):
            sys.exit("The peers come from conda-forge. Install micromamba, and put it on the PATH.")
        print(f"Installing {folder}", file=sys.stderr)
        conda, *pips = (line.split() for line in ENVIRONMENTS[name])
        create = ["micromamba", "create", "-y", "-q", "-c", "conda-forge", "-p", str(folder)]
        subprocess.run([*create, "python=3.12", "pip", *conda], check=True)
        for arguments in pips:
            subprocess.run(
                [folder / "bin/python", "-m", "pip", "install", "-q", *arguments], check=True
            )
        (folder / "done").touch()
    return folder


def workloads_of(group: str) -> list[Path]:
    folder = PEERS / "models" / group
    if group in workloads.GROUPS:
        return [folder / name for name in workloads.GROUPS[group]]
    if not (folder / "done").exists():
        python = environment("tensorflow") / "bin/python"
        subprocess.run(
            [python, BENCH / "models.py", folder, group], check=True, env=os.environ | QUIET
        )
        (folder / "done").touch()
    return sorted(ports.parent for ports in folder.glob("*/ports.json"))


class Side:
    """One engine on one workload, in a process that is stopped while the others run."""

    def __init__(
        self, name: str, command: list[str], env: dict[str, str], stack: ExitStack
    ) -> None:
        self.name, self.seconds = name, math.inf
        self.process = stack.enter_context(subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
            stderr=None if name == "opdock" else subprocess.DEVNULL, env=os.environ | QUIET | env,
            cwd=stack.enter_context(tempfile.TemporaryDirectory(dir=PEERS)),
        ))  # fmt: skip
        stack.callback(self.process.kill)
        # The result is None if the engine cannot run the workload.
        self.result, self.start_seconds, self.start_mib = json.loads(
            self.answer() or "[null, 0, 0]"
        )

    def answer(self) -> str:
        assert self.process.stdout
        line: str = self.process.stdout.readline()
        self.process.send_signal(signal.SIGSTOP)
        return line

    def time(self, seconds: float) -> None:
        if self.process.poll() is not None:
            sys.exit(f"{self.name} ended with status {self.process.returncode}")
        self.process.send_signal(signal.SIGCONT)
        print(seconds, file=self.process.stdin, flush=True)
        self.seconds = min(self.seconds, float(self.answer()))

    def agrees(self, wanted: list[float]) -> bool:
        if self.name == "pytorch" or self.result is None:
            return self.result is not None
        bound = TOLERANCE * np.abs(wanted).max()
        return len(self.result) == len(wanted) and np.allclose(self.result, wanted, 0, bound)


def race(workload: Path, options: argparse.Namespace) -> dict[str, Side]:
    """The fastest side of each engine that ran the workload and got TensorFlow's result."""
    tensorflow = environment("tensorflow") / "lib/libtensorflow.so.2"
    engines = {
        "opdock": (sys.executable, options.library),
        "tensorflow": (sys.executable, tensorflow),
    }
    for name in MODEL_GROUPS.get(workload.parent.name, []):
        if name in options.peers:
            engines[name] = (str(environment("engines") / "bin/python"), name)
    with ExitStack() as stack:
        sides = [
            Side(name, [python, str(BENCH / "worker.py"), str(engine), str(workload)], env, stack)
            for name, (python, engine) in engines.items()
            for env in SETTINGS.get(name, [{}])
        ]
        wanted = next((s.result for s in sides if s.name == "tensorflow" and s.result), None)
        if not wanted or not sides[0].agrees(wanted):
            sys.exit(f"{workload.name}: opdock and TensorFlow did not give the same result")
        sides = [side for side in sides if side.agrees(wanted)]
        for side in sides * options.rounds:
            side.time(options.seconds)
    return {side.name: side for side in sorted(sides, key=lambda side: -side.seconds)}


def print_table(titles: list[str], rows: Iterable[list[str | float]]) -> None:
    cells = [[cell if isinstance(cell, str) else f"{cell:.2f}" for cell in row] for row in rows]
    if cells:
        print(
            *(f"| {' | '.join(row)} |" for row in [titles, ["---"] * len(titles), *cells]),
            "",
            sep="\n",
        )


def report(results: dict[str, dict[str, dict[str, Side]]], peers: list[str]) -> None:
    def speed_up(sides: dict[str, Side], peer: str) -> float:
        return sides[peer].seconds / sides["opdock"].seconds

    summary: list[list[str | float]] = []
    leads: list[list[str | float]] = []
    models: list[list[str | float]] = []
    starts: list[list[str | float]] = []
    for group, races in results.items():
        ratios = [speed_up(sides, "tensorflow") for sides in races.values()]
        summary.append([group, geometric_mean(ratios), min(ratios)])
        fastest: list[float] = []
        for name, sides in races.items() if group in MODEL_GROUPS else []:
            ours, theirs = sides["opdock"], sides["tensorflow"]
            cells = (
                speed_up(sides, peer) if peer in sides else "" for peer in ["tensorflow", *peers]
            )
            fastest.append(min(speed_up(sides, peer) for peer in sides if peer != "opdock"))
            models.append([name, f"{ours.seconds * 1e3:.3g}", fastest[-1], *cells])
            others = [side for side in sides.values() if side is not ours]
            starts.append([
                name,
                *(f"{side.start_seconds * 1e3:.0f}" for side in (ours, theirs)),
                f"{min(side.start_seconds for side in others) * 1e3:.0f}",
                *(f"{side.start_mib:.0f}" for side in (ours, theirs)),
                f"{min(side.start_mib for side in others):.0f}",
            ])  # fmt: skip
        if fastest:
            leads.append([group, geometric_mean(fastest), min(fastest)])
    print_table(["speed-up over the fastest peer", "geometric mean", "least"], leads)
    print_table(["speed-up on", "opdock, ms", "the fastest", "tensorflow", *peers], models)
    print_table(["speed-up over TensorFlow", "geometric mean", "least"], summary)
    engines = ["opdock", "tensorflow", "best peer"]
    units = (f"{engine}, {unit}" for unit in ("ms", "MiB") for engine in engines)
    print_table(["first result", *units], starts)


def main() -> None:
    groups, peers = [*workloads.GROUPS, *MODEL_GROUPS], [*INFERENCE_PEERS, "pytorch"]
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    add = parser.add_argument
    add(
        "--groups",
        nargs="+",
        choices=groups,
        default=groups,
        metavar="GROUP",
        help=", ".join(groups),
    )
    add("--only", default="", metavar="REGEX", help="over names such as dense-64k/Adam")
    add("--peers", nargs="*", choices=peers, default=peers, help="who runs beside TensorFlow")
    add("--library", type=os.path.abspath, default=str(BENCH / "../build/lib/libtensorflow.so.2"))
    add("--rounds", type=int, default=5, help="the turns that each engine gets")
    add("--seconds", type=float, default=0.15, help="the length of a turn")
    add("--export", nargs="+", choices=MODEL_GROUPS, help="only export these groups of models")
    options = parser.parse_args()
    if options.export:
        for group in options.export:
            workloads_of(group)
        return
    if not os.path.exists(options.library):
        parser.error(f"there is no {options.library}; build opdock first")

    results: dict[str, dict[str, dict[str, Side]]] = {}
    for group in options.groups:
        for workload in workloads_of(group):
            if re.search(options.only, name := f"{group}/{workload.name}"):
                sides = results.setdefault(group, {})[name] = race(workload, options)
                times = (f"{engine} {side.seconds * 1e6:.1f}" for engine, side in sides.items())
                print(f"{name:34} us:", *sorted(times), file=sys.stderr)
    report(results, options.peers)


if __name__ == "__main__":
    main()
