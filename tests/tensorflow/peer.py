"""TensorFlow's side of test_tensorflow.py. It runs in a process of its own.

peer.py record FOLDER    writes a SavedModel for each case, and what TensorFlow makes of it
peer.py replay FOLDER    runs each SavedModel in the folder on the inputs that lie beside it
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

RANDOM = np.random.default_rng(1)
raw = tf.raw_ops


def uniform(*shape: int, low: float = -1.0) -> np.ndarray:
    return RANDOM.uniform(low, 1, shape).astype(np.float32)


def nested_loops(x: Any, w: Any) -> Any:
    for i in tf.range(3):
        for _ in tf.range(i + 1):
            x = tf.tanh(x @ w)
        x = tf.sin(x) if i == 1 else x * w[0]
    return x


def growing_loop(x: Any) -> Any:
    shapes = [tf.TensorShape([None])]
    grow = lambda v: [tf.concat([v, v[-2:] * v[:2]], 0)]  # noqa: E731
    return tf.while_loop(lambda v: tf.size(v) < 9, grow, [x], shapes)[0]


def lstm(x: Any, state: Any, hidden: Any, w: Any, peep: Any, b: Any, is_v2: bool = False) -> Any:
    peepholes = {"wci": peep[0], "wcf": peep[1], "wco": peep[2], "use_peephole": True}
    op, extras = (raw.BlockLSTMV2, {}) if is_v2 else (raw.BlockLSTM, {"forget_bias": 0})
    y = op(
        seq_len_max=4,
        x=x,
        cs_prev=state,
        h_prev=hidden,
        w=w,
        b=b,
        cell_clip=-1,
        **peepholes,
        **extras,
    )
    return y.h + y.cs


def lstm_v2(x: Any, state: Any, hidden: Any, w: Any, peep: Any, b: Any) -> Any:
    """TensorFlow's gradient takes the gates in the older order, so its side runs the older op."""
    if not tf.executing_eagerly():
        return lstm(x, state, hidden, w, peep, b, is_v2=True)
    order = np.arange(20).reshape(4, 5)[[0, 2, 1, 3]].ravel()
    return lstm(x, state, hidden, tf.gather(w, order, axis=1), peep, tf.gather(b, order))


def gru(x: Any, before: Any, w_ru: Any, w_c: Any, b_ru: Any, b_c: Any) -> Any:
    """TensorFlow registers no gradient for the op, so its side runs the formula."""
    if not tf.executing_eagerly():
        return raw.GRUBlockCell(x=x, h_prev=before, w_ru=w_ru, w_c=w_c, b_ru=b_ru, b_c=b_c).h
    r, u = tf.split(tf.sigmoid(tf.concat([x, before], 1) @ w_ru + b_ru), 2, 1)
    return u * before + (1 - u) * tf.tanh(tf.concat([x, before * r], 1) @ w_c + b_c)


def sparse_concat(a: Any, b: Any) -> Any:
    first = tf.SparseTensor([[0, 1], [1, 0]], a, [2, 2])
    second = tf.SparseTensor([[0, 0], [0, 2], [1, 1]], b, [2, 3])
    if not tf.executing_eagerly():
        return tf.sparse.concat(1, [first, second]).values
    return tf.stack([a[0], b[0], b[1], a[1], b[2]])  # it has no gradient there either


LSTM_INPUTS = [(4, 2, 3), (2, 5), (2, 5), (8, 20), (3, 5), (20,)]
FUNCTIONS: dict[str, tuple[Callable[..., Any], list[tuple[int, ...]]]] = {
    "scan": (lambda x, w: tf.scan(lambda a, row: tf.tanh(a * w + row), x), [(7, 3), (3,)]),
    "map_fn": (lambda x, w: tf.map_fn(lambda row: tf.sin(row) * w, x), [(6, 3), (3,)]),
    "foldr": (lambda x: tf.foldr(lambda a, row: tf.cos(a) * row, x), [(5, 2)]),
    "nested_loops": (nested_loops, [(2, 3), (3, 3)]),
    "growing_loop": (growing_loop, [(3,)]),
    "block_lstm": (lstm, LSTM_INPUTS),
    "block_lstm_v2": (lstm_v2, LSTM_INPUTS),
    "gru_cell": (gru, [(2, 3), (2, 4), (7, 8), (7, 4), (8,), (4,)]),
    "rfft": (lambda x: tf.abs(tf.signal.rfft(x, [8])), [(2, 6)]),
    "stft": (lambda x: tf.abs(tf.signal.stft(x, 8, 4)), [(2, 32)]),
    "irfft": (lambda a, b: tf.signal.irfft(tf.complex(a, b)), [(2, 5), (2, 5)]),
    "dilation": (
        lambda x, w: tf.nn.dilation2d(x, w, [1, 2, 1, 1], "SAME", "NHWC", [1, 1, 2, 1]),
        [(2, 5, 6, 3), (2, 3, 3)],
    ),
    "sparse_concat": (sparse_concat, [(2,), (3,)]),
    "rgb_to_hsv": (lambda x: tf.image.rgb_to_hsv(tf.abs(x)), [(2, 3, 4, 3)]),
}
LAYERS: dict[str, Callable[[], list[keras.Layer]]] = {
    "lstm": lambda: [keras.layers.LSTM(6, return_sequences=True), keras.layers.LSTM(4)],
    "gru": lambda: [keras.layers.GRU(5)],
    "bidirectional": lambda: [keras.layers.Bidirectional(keras.layers.SimpleRNN(3))],
}


def save_gradients(path: Path, function: Any, inputs: dict[str, Any], by: dict[str, Any]) -> None:
    """Of the sum of the result's elements, each with a random weight."""
    with tf.GradientTape() as tape:
        tape.watch(list(by.values()))
        result = function(*inputs.values())
    seed = uniform(*result.shape)
    gradients = tape.gradient(result, by, tf.constant(seed))
    arrays = {f"input:{name}": value for name, value in inputs.items()}
    arrays |= {f"gradient:{name}": tf.convert_to_tensor(it) for name, it in gradients.items()}
    np.savez(path, result=result, seed=seed, **arrays)


def save_function(folder: Path, function: Any, specs: list[tf.TensorSpec], **parts: Any) -> None:
    module = tf.Module()
    for name, part in parts.items():
        setattr(module, name, part)
    traced = tf.function(function)
    serve = tf.function(lambda *inputs: {"y": traced(*inputs)}, input_signature=specs)
    tf.saved_model.save(module, folder, signatures=serve)


def scan_gradient(x: Any) -> Any:
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.map_fn(tf.sin, tf.scan(lambda a, row: tf.tanh(a + row), x))
    return tape.gradient(y, x)


def record(folder: Path) -> None:
    for name, (function, shapes) in FUNCTIONS.items():
        inputs = {f"x{i}": tf.constant(uniform(*shape)) for i, shape in enumerate(shapes)}
        specs = [tf.TensorSpec(value.shape, name=key) for key, value in inputs.items()]
        save_function(folder / name, function, specs)
        save_gradients(folder / f"{name}.npz", function, inputs, inputs)

    keras.utils.set_random_seed(1)
    for name, layers in LAYERS.items():
        ids = keras.Input((None,), dtype="int32", name="ids")
        x = keras.layers.Embedding(20, 5, mask_zero=True)(ids)
        for layer in layers():
            x = layer(x)
        model = keras.Model(ids, {"y": x})
        model.export(folder / name, verbose=False)
        inputs = {"ids": np.array([[3, 7, 1, 9, 0, 0], [4, 4, 19, 2, 8, 5]], np.int32)}
        weights = {weight.path: weight.value for weight in model.trainable_weights}
        save_gradients(folder / f"{name}.npz", lambda ids, m=model: m(ids)["y"], inputs, weights)

    # TensorFlow's own backward loops.
    save_function(folder / "scan_gradient", scan_gradient, [tf.TensorSpec([None, 4], name="x")])

    (folder / "words.txt").write_text("red\ngreen\nblue\n")
    words = tf.lookup.TextFileInitializer(str(folder / "words.txt"), tf.string, -2, tf.int64, -1)
    table = tf.lookup.StaticHashTable(words, 3)
    extra = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0)
    extra.insert(["blue"], [0.5])
    scores = tf.Variable([1.0, 2.0, 3.0, 4.0])
    save_function(
        folder / "tables",
        lambda text: tf.gather(scores, table.lookup(text)) + extra.lookup(text),
        [tf.TensorSpec([None], tf.string, name="text")],
        table=table,
        extra=extra,
        scores=scores,
    )
    for kind in ("", "GZIP", "ZLIB"):
        with tf.io.TFRecordWriter(str(folder / f"records{kind}"), kind) as writer:
            for size in range(100):
                writer.write(b"x" * size**2)


def replay(folder: Path) -> None:
    """Both in Python's loader, and in a session, which loads as libtensorflow does."""
    for path in folder.glob("*.inputs.npz"):
        name = path.name.removesuffix(".inputs.npz")
        inputs = dict(np.load(path))
        model = tf.saved_model.load(folder / name)
        tensors = {key: tf.constant(value) for key, value in inputs.items()}
        eager = model.signatures["serving_default"](**tensors)["y"]
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            meta = tf.compat.v1.saved_model.load(session, ["serve"], str(folder / name))
            signature = meta.signature_def["serving_default"]
            feeds = {signature.inputs[key].name: value for key, value in inputs.items()}
            in_session = session.run(signature.outputs["y"].name, feeds)
        np.savez(folder / f"{name}.outputs.npz", eager=eager, in_session=in_session)


if __name__ == "__main__":
    {"record": record, "replay": replay}[sys.argv[1]](Path(sys.argv[2]))
