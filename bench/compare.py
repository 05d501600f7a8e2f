"""Times Keras models on opdock, libtensorflow and TensorFlow Lite, and prints the speed-ups.

Run it with a Python that has TensorFlow, after a build with OPDOCK_BENCH=ON. Each peer counts with
its better setting: oneDNN on or off, and one thread or all.
"""

from __future__ import annotations

import argparse
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

BUILD = Path(__file__).resolve().parent.parent / "build"
ROUNDS = 3


def small_cnn() -> keras.Model:
    layers = [keras.Input((32, 32, 3))]
    for width in (32, 64, 64):
        layers += [keras.layers.Conv2D(width, 3, activation="relu"), keras.layers.MaxPooling2D()]
    return keras.Sequential([*layers, keras.layers.Flatten(), keras.layers.Dense(10)])


def dense() -> keras.Model:
    hidden = [keras.layers.Dense(256, activation="relu") for _ in range(3)]
    return keras.Sequential([keras.Input((128,)), *hidden, keras.layers.Dense(10)])


def transformer() -> keras.Model:
    x = tokens = keras.Input((64, 128))
    for _ in range(2):
        x = keras.layers.LayerNormalization()(x + keras.layers.MultiHeadAttention(4, 32)(x, x))
        wide = keras.layers.Dense(512, activation="gelu")(x)
        x = keras.layers.LayerNormalization()(x + keras.layers.Dense(128)(wide))
    return keras.Model(tokens, x)


MODELS: dict[str, Callable[[], keras.Model]] = {
    "dense": dense,
    "small-cnn": small_cnn,
    "transformer": transformer,
    "MobileNetV2": lambda: keras.applications.MobileNetV2(weights=None),
    "ResNet50": lambda: keras.applications.ResNet50(weights=None),
}


def time_c_api(command: list[str], library: Path, **env: str) -> tuple[float, float]:
    """Returns microseconds, and the magnitude of the result."""
    env |= {"LD_LIBRARY_PATH": str(library), "TF_CPP_MIN_LOG_LEVEL": "3"}
    microseconds, magnitude = subprocess.check_output(command, env=os.environ | env).split()
    return float(microseconds), float(magnitude)


def time_lite(model: bytes, shape: tuple[int, ...], threads: int) -> float:
    """Times `invoke` alone, since copying in and out would count Python's overhead."""
    lite = tf.lite.Interpreter(model_content=model, num_threads=threads)
    lite.allocate_tensors()
    x = (np.arange(math.prod(shape)) % 101 / 101).astype(np.float32).reshape(shape)
    times: list[float] = []
    while len(times) < 9 or times[-1] * len(times) < 0.5:
        lite.set_tensor(lite.get_input_details()[0]["index"], x)
        start = time.perf_counter()
        lite.invoke()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def compare(name: str, folder: str, peer: Path) -> str:
    keras.utils.set_random_seed(1)
    model = MODELS[name]()
    shape = (1, *model.inputs[0].shape[1:])
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", model.call, [tf.TensorSpec(shape, name="x")])
    archive.write_out(folder, verbose=False)
    lite = tf.lite.TFLiteConverter.from_saved_model(folder, ["serve"]).convert()

    client = BUILD / "bin/saved-model-latency"
    command = [str(client), folder, "serve_x", "StatefulPartitionedCall", *map(str, shape)]
    ours = full = small = math.inf
    for _ in range(ROUNDS):
        microseconds, magnitude = time_c_api(command, BUILD / "lib")
        ours = min(ours, microseconds)
        for onednn in "01":
            microseconds, wanted = time_c_api(command, peer, TF_ENABLE_ONEDNN_OPTS=onednn)
            full = min(full, microseconds)
            if not math.isclose(magnitude, wanted, rel_tol=1e-3):
                sys.exit(f"{name}: the results differ, with magnitudes {magnitude} and {wanted}")
        for threads in {1, len(os.sched_getaffinity(0))}:
            small = min(small, time_lite(lite, shape, threads))
    return f"{name:14}{ours:12.1f}{full / ours:16.2f}{small / ours:18.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument(
        "--peer", type=Path, default=Path(sys.prefix) / "lib", help="folder of libtensorflow.so.2"
    )
    options = parser.parse_args()
    if unknown := set(options.models) - set(MODELS):
        parser.error(f"there is no model {min(unknown)}; choose among {', '.join(MODELS)}")
    if not (options.peer / "libtensorflow.so.2").exists():
        parser.error(f"{options.peer} has no libtensorflow.so.2; name its folder with --peer")
    rows = []
    for name in options.models:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(compare(name, folder, options.peer))
    print(f"{'model':14}{'opdock, us':>12}{'libtensorflow':>16}{'TensorFlow Lite':>18}")
    print("\n".join(rows))


if __name__ == "__main__":
    main()
