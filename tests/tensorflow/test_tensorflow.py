"""Holds gradients, exports and records against TensorFlow. scripts/check-tensorflow runs it."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

import opdock
from opdock import ops, train

FUNCTIONS = """scan map_fn foldr nested_loops growing_loop block_lstm block_lstm_v2 gru_cell
    rfft stft irfft dilation sparse_concat rgb_to_hsv"""
KERAS_MODELS = ["lstm", "gru", "bidirectional"]


def run_peer(command: str, folder: Path) -> None:
    peer = [os.environ["TENSORFLOW_PYTHON"], Path(__file__).with_name("peer.py")]
    subprocess.run([*peer, command, folder], check=True)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("recorded")
    run_peer("record", folder)
    return folder


def with_prefix(case: dict[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {key.removeprefix(prefix): it for key, it in case.items() if key.startswith(prefix)}


@pytest.mark.parametrize("inlines", [False, True])
@pytest.mark.parametrize("name", [*FUNCTIONS.split(), *KERAS_MODELS])
def test_gradients_are_those_of_a_gradient_tape(recorded: Path, name: str, inlines: bool) -> None:
    case = dict(np.load(recorded / f"{name}.npz"))
    model = opdock.load(recorded / name)
    signature = model.signatures["serving_default"]
    applied = model.apply(signature.inputs)
    y = (applied if inlines else signature).outputs["y"]
    # Keras exports the variable "a/b" as "a/b_1".
    sources = signature.inputs | {
        it.name.removesuffix("_1"): it.outputs[0] for it in applied.variables
    }
    wanted = with_prefix(case, "gradient:")
    seed = opdock.constant(opdock.Scope(model.graph), case["seed"])
    gradients = model.graph.gradients([y], [sources[key] for key in wanted], [seed])
    feeds = {signature.inputs[key]: value for key, value in with_prefix(case, "input:").items()}
    for _ in range(5):  # later runs take other paths through the executor
        results = model.session.run([y, *gradients], feeds)
        for result, expected in zip(results, [case["result"], *wanted.values()], strict=True):
            np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-5)


def test_tensorflows_backward_loops_take_linear_time(recorded: Path) -> None:
    model = opdock.load(recorded / "scan_gradient")

    def seconds(length: int) -> float:
        began = time.process_time()
        model(np.ones((length, 4), np.float32))
        return time.process_time() - began

    short, long = (min(seconds(length) for _ in range(5)) for length in (1000, 10_000))
    print(f"1,000 steps take {short:.4f} s, and 10,000 take {long:.4f} s")
    assert long < 20 * short


@pytest.mark.parametrize("kind", ["", "GZIP", "ZLIB"])
def test_tensorflows_records_are_read(recorded: Path, kind: str) -> None:
    (batch,) = train.RecordReader(recorded / f"records{kind}", 100)
    assert list(batch) == [b"x" * size**2 for size in range(100)]


def test_tensorflow_gives_the_same_predictions_from_exports(recorded: Path, tmp_path: Path) -> None:
    ids = {"ids": np.array([[3, 7, 1, 0], [4, 19, 2, 8]], np.int32)}
    text = {"text": np.array([b"blue", b"pink", b"red"])}

    tuned = opdock.load(recorded / "lstm")
    scope = opdock.Scope(tuned.graph)
    placeholder = ops.Placeholder(scope, "int32", shape=[None, None])
    applied = tuned.apply({"ids": placeholder})
    variables = train.Variables()
    variables.adopt(scope, applied.variables)
    head = variables.add(scope, "head", train.glorot_uniform(scope, [4, 2], seed=1))
    y = applied.outputs["y"] @ head + variables.add(scope, "offset", [0.5, 0.25])
    training = train.minimize(scope, ops.L2Loss(scope, y - 1), variables, "LazyAdam", lr=0.1)
    tuned.session.run(targets=variables.initializers())
    for _ in range(5):
        tuned.session.run([], {placeholder: ids["ids"]}, [training.update])
    tuned.export(tmp_path / "tuned", {"serving_default": ({"ids": placeholder}, {"y": y})})
    tuned.export(tmp_path / "whole")
    wanted = {"tuned": tuned.session.run(y, {placeholder: ids["ids"]}), "whole": tuned(**ids)["y"]}

    source = shutil.copytree(recorded / "tables", tmp_path / "source")
    opdock.load(source).export(tmp_path / "tables")
    shutil.rmtree(source)
    wanted["tables"] = np.array([3.5, 4, 1])

    for name, inputs in {"tuned": ids, "whole": ids, "tables": text}.items():
        np.savez(tmp_path / f"{name}.inputs.npz", **inputs)
        np.testing.assert_allclose(opdock.load(tmp_path / name)(**inputs)["y"], wanted[name], 1e-5)
    run_peer("replay", tmp_path)
    for name, expected in wanted.items():
        for result in np.load(tmp_path / f"{name}.outputs.npz").values():
            np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-6)


def test_tensorflow_servings_client_works_unchanged(tmp_path: Path) -> None:
    python = os.environ["TENSORFLOW_PYTHON"]
    if subprocess.run([python, "-c", "import tensorflow_serving"], check=False).returncode != 0:
        pytest.skip("this needs the package tensorflow-serving-api")
    client = Path(__file__).with_name("serving_client.py")
    subprocess.run([python, "-B", client, tmp_path], check=True)
