"""Times `opdock serve` over REST on loopback, with wrk. docs/serving.md has the results.

Each row is the ratio of two sides, which take turns. It is the median of the rounds.
"""

from __future__ import annotations

import argparse
import contextlib
import http.client
import json
import re
import shutil
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
PREDICT = "/v1/models/default:predict"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout


def number_after(label: str, text: str) -> float:
    return float(re.findall(rf"{label}\s+(\S+)", text)[0])


def ask(port: int, path: str, body: bytes | None = None) -> str:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("POST" if body else "GET", path, body)
        response = connection.getresponse()
        text = response.read().decode()
    if response.status != 200:
        raise RuntimeError(text)
    return text


@contextlib.contextmanager
def listening(*command: str | Path) -> Iterator[int]:
    """Runs a server, whose last argument is completed with a free port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    words = [*command[:-1], f"{command[-1]}{port}"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        try:
            while process.poll() is None:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            else:
                raise RuntimeError(process.communicate()[1])
            yield port
        finally:
            process.terminate()


class Bench:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options = options
        self.scratch = scratch
        self.opdock = options.build / "bin/opdock"

    def serving(self, model: Path, *flags: str) -> contextlib.AbstractContextManager[int]:
        base = Path(tempfile.mkdtemp(dir=self.scratch))
        (base / "1").symlink_to(model.resolve())
        (base / "monitoring").write_text('prometheus_config { enable: true path: "/metrics" }')
        files = [f"--model_base_path={base}", f"--monitoring_config_file={base}/monitoring"]
        return listening(self.opdock, "serve", *files, *flags, "--port=0", "--rest_api_port=")

    def load(self, port: int, clients: int, bodies: list[str]) -> float:
        """Gives the requests a second. The clients take the bodies in turn."""
        script = self.scratch / "requests.lua"
        script.write_text(f"""
            local bodies, requests, turn = {{{", ".join(f"[=[{it}]=]" for it in bodies)}}}, {{}}, 0
            function init()
              for i, body in ipairs(bodies) do requests[i] = wrk.format("POST", nil, nil, body) end
            end
            function request()
              turn = turn % #requests + 1
              return requests[turn]
            end""")
        options = ["-t1", f"-c{clients}", f"-d{self.options.seconds}s", "--timeout=30s"]
        report = output_of("wrk", *options, "-s", script, f"http://127.0.0.1:{port}{PREDICT}")
        if "Non-2xx" in report or "Socket errors" in report:
            raise RuntimeError(report)
        return number_after("Requests/sec:", report)

    def compare(self, title: str, unit: str, measure: Callable[[], tuple[float, float]]) -> None:
        rounds = [measure() for _ in range(self.options.rounds)]
        ratios = [ours / theirs for ours, theirs in rounds]
        ours, theirs = (statistics.median(side) for side in zip(*rounds, strict=True))
        spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"{title}: {spread}, {ours:.1f} against {theirs:.1f} {unit}", flush=True)

    def overhead(self) -> None:
        output_of("cmake", "--build", self.options.build, "--target", "constant-reply")
        bodies = ['{"instances": [1.0, 2.0, 5.0]}']
        model = self.options.half_plus_two
        if model is None:
            model, bodies = ROOT / "examples/tiny-model", ['{"instances": [[1.0, 2.0, 5.0, 7.0]]}']
        constant = self.options.build / "bin/constant-reply"
        with self.serving(model) as ours, listening(constant, "") as theirs:
            self.compare(
                f"{model.name} over a constant reply",
                "requests/s",
                lambda: (self.load(ours, 32, bodies), self.load(theirs, 32, bodies)),
            )

    def throughput(self) -> None:
        model = self.options.models / "minilm"
        bodies = [json.dumps({"instances": np.load(model / "x.npy").tolist()})]

        def directly(callers: int) -> float:
            flags = [f"--callers={callers}", f"--seconds={self.options.seconds}"]
            report = output_of(self.opdock, "bench", model, f"--feed=x={model}/x.npy", *flags)
            return number_after("throughput", report)

        with self.serving(model) as port:
            self.load(port, 8, bodies)
            self.compare(
                "minilm for 8 clients over `opdock bench`, the better of 1 and 8 callers",
                "runs/s",
                lambda: (self.load(port, 8, bodies), max(directly(1), directly(8))),
            )

    def batching(self) -> None:
        model = self.options.models / "recommender"
        rows = np.random.default_rng(0).integers(0, 10**6, (4096, 1, 26))
        bodies = [json.dumps({"instances": row}) for row in rows.tolist()]
        with self.serving(model, "--enable_batching") as batched, self.serving(model) as plain:
            self.compare(
                "recommender for 64 clients, batched over unbatched",
                "requests/s",
                lambda: (self.load(batched, 64, bodies), self.load(plain, 64, bodies)),
            )

    def parsing(self) -> None:
        """All of a request's time in the server but its run counts as parsing."""
        model = self.options.models / "resnet50"
        body = json.dumps({"instances": np.load(model / "x.npy").tolist()}).encode()
        count = 10 * self.options.seconds

        def totals(port: int) -> tuple[float, float]:
            page = ask(port, "/metrics")
            whole = number_after(r"request_latency_sum\S+", page)
            run = number_after(r"runtime_latency_sum\S+", page)
            return whole - run, run

        def measure(port: int) -> tuple[float, float]:
            before = totals(port)
            for _ in range(count):
                ask(port, PREDICT, body)
            after = totals(port)
            return (after[0] - before[0]) / count / 1e3, (after[1] - before[1]) / count / 1e3

        with self.serving(model) as port:
            for _ in range(16):
                ask(port, PREDICT, body)
            title = f"resnet50, parsing {len(body) / 1e6:.1f} MB of JSON over the run"
            self.compare(title, "ms", lambda: measure(port))


def main() -> None:
    rows = ["overhead", "throughput", "batching", "parsing"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=rows, default=rows)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument(
        "--models",
        type=Path,
        default=ROOT / "build-peers/models/infer",
        help="what `bench/run --groups infer` has exported",
    )
    parser.add_argument(
        "--half-plus-two", type=Path, help="TensorFlow Serving's model (default: our tiny model)"
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=2)
    options = parser.parse_args()
    if shutil.which("wrk") is None:
        parser.error("this needs wrk, which Debian's package of that name has")
    with tempfile.TemporaryDirectory() as scratch:
        for row in options.rows:
            getattr(Bench(options, Path(scratch)), row)()


if __name__ == "__main__":
    main()
