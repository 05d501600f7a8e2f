"""Keras models with seeded weights. `models.py FOLDER GROUP` exports a group for every engine.

opdock and TensorFlow get the SavedModel as users write it, with variables and an open batch size.
The other engines get their best case: constant weights and fixed shapes.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import keras
import numpy as np
import tensorflow as tf
import tf2onnx
from c_api import Array
from keras import layers
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tensorflow.python.saved_model.loader_impl import parse_saved_model


def application(name: str) -> keras.Model:
    return getattr(keras.applications, name)(weights=None, classifier_activation=None)


def perceptron(widths: list[int], *first: Any) -> keras.Model:
    hidden = [layers.Dense(width, activation="relu") for width in widths]
    return keras.Sequential([*first, layers.Flatten(), *hidden, layers.Dense(10)])


def small_cnn() -> keras.Model:
    stack = [keras.Input((32, 32, 3))]
    for width in (32, 64, 64):
        stack += [layers.Conv2D(width, 3, activation="relu"), layers.MaxPooling2D()]
    return perceptron([], *stack)


def recommender() -> keras.Model:
    """26 categorical columns in one table."""
    return perceptron([512, 256], keras.Input((26,), dtype="int32"), layers.Embedding(10**6, 16))


def lstm() -> keras.Model:
    ids, table = keras.Input((64,), dtype="int32"), layers.Embedding(8000, 128)
    return perceptron([], ids, table, layers.LSTM(256, return_sequences=True), layers.LSTM(256))


def encoder(depth: int, width: int, heads: int, length: int, words: int) -> keras.Model:
    """A text classifier in the form of BERT."""
    ids = keras.Input((length,), dtype="int32")
    x = layers.LayerNormalization()(layers.Embedding(words, width)(ids))
    for _ in range(depth):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(heads, width // heads)(x, x))
        wide = layers.Dense(4 * width, activation="gelu")(x)
        x = layers.LayerNormalization()(x + layers.Dense(width)(wide))
    return keras.Model(ids, layers.Dense(10)(layers.GlobalAveragePooling1D()(x)))


def normed(x: Any, width: int, size: int, stride: int) -> Any:
    return layers.BatchNormalization()(
        layers.Conv2D(width, size, stride, "same", use_bias=False)(x)
    )


def resnet20() -> keras.Model:
    images = keras.Input((32, 32, 3))
    x = layers.ReLU()(normed(images, 16, 3, 1))
    for block in range(9):
        width, stride = 16 << block // 3, 2 if block in (3, 6) else 1
        y = normed(layers.ReLU()(normed(x, width, 3, stride)), width, 3, 1)
        x = layers.ReLU()(y + (x if stride == 1 else normed(x, width, 1, stride)))
    return keras.Model(images, layers.Dense(10)(layers.GlobalAveragePooling2D()(x)))


def separable() -> keras.Model:
    """The first half of MobileNet."""
    images = keras.Input((64, 64, 3))
    x = layers.ReLU(6)(normed(images, 32, 3, 2))
    for width, stride in [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1)]:
        x = layers.BatchNormalization()(
            layers.DepthwiseConv2D(3, stride, "same", use_bias=False)(x)
        )
        x = layers.ReLU(6)(normed(layers.ReLU(6)(x), width, 1, 1))
    return keras.Model(images, layers.Dense(10)(layers.GlobalAveragePooling2D()(x)))


# The model, the size of a batch, and for training the optimizer, as in torch_models.py.
GROUPS: dict[str, dict[str, tuple[Callable[[], keras.Model], int, Any]]] = {
    "infer-small": {
        "dense": (lambda: perceptron([256] * 3, keras.Input((128,))), 1, None),
        "cnn": (small_cnn, 1, None),
        "separable": (separable, 1, None),
        "attention": (partial(encoder, 2, 128, 4, 64, 1000), 1, None),
    },
    "infer": {
        "resnet50": (partial(application, "ResNet50"), 1, None),
        "mobilenet-v2": (partial(application, "MobileNetV2"), 1, None),
        "efficientnet-b0": (partial(application, "EfficientNetB0"), 1, None),
        "densenet121": (partial(application, "DenseNet121"), 1, None),
        "minilm": (partial(encoder, 6, 384, 12, 128, 30522), 1, None),
        "lstm": (lstm, 1, None),
        "recommender": (recommender, 256, None),
    },
    "train": {
        "resnet20": (resnet20, 64, partial(keras.optimizers.SGD, momentum=0.9)),
        "separable": (separable, 32, keras.optimizers.RMSprop),
        "transformer": (partial(encoder, 4, 256, 4, 128, 8000), 8, keras.optimizers.Adam),
        "lstm": (lstm, 32, keras.optimizers.Adam),
        "recommender": (recommender, 512, keras.optimizers.Adagrad),
    },
}


def example(model: keras.Model, batch: int) -> Array:
    random, shape = np.random.default_rng(1), (batch, *model.inputs[0].shape[1:])
    for layer in model.layers:
        if isinstance(layer, layers.Embedding):
            return np.asarray(random.integers(0, layer.input_dim, shape), np.int32)
    return np.asarray(random.random(shape), np.float32)


def save(folder: Path, function: Callable[..., Any], state: list[Any], **feed: Array) -> None:
    """Writes the SavedModel, its inputs, and the names of its ports."""
    module = tf.Module()
    module.state = [variable.value for variable in state]
    specs = [tf.TensorSpec((None, *x.shape[1:]), x.dtype, name) for name, x in feed.items()]
    tf.saved_model.save(module, folder, tf.function(function).get_concrete_function(*specs))
    signature = parse_saved_model(str(folder)).meta_graphs[0].signature_def["serving_default"]
    ports = {
        name: port.name for name, port in (dict(signature.inputs) | dict(signature.outputs)).items()
    }
    (folder / "ports.json").write_text(json.dumps(ports))
    for name, x in feed.items():
        np.save(folder / name, x)


def export_inference(folder: Path, model: keras.Model, x: Array) -> None:
    # Without real statistics in the batch norms, deep activations would fade to denormals.
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
    model(example(model, 4), training=True)
    save(folder, lambda x: {"y": model(x)}, model.variables, x=x)

    def freeze() -> Any:
        spec = tf.TensorSpec(x.shape, x.dtype, "x")
        traced = tf.function(lambda x: model(x)).get_concrete_function(spec)
        return convert_variables_to_constants_v2(traced, lower_control_flow=False)

    onnx = {"opset": 18, "output_path": str(folder / "model.onnx")}
    if any(isinstance(layer, layers.RNN) for layer in model.layers):
        # OpenVINO reads the loops only as tf2onnx writes them for an open batch size.
        spec = tf.TensorSpec((None, *x.shape[1:]), x.dtype, "x")
        tf2onnx.convert.from_function(tf.function(lambda x: model(x)), [spec], **onnx)
    else:
        # tf2onnx knows GELU only in its older form, with Erf in place of Erfc.
        with mock.patch(
            "tensorflow.nn.gelu", lambda x, *_, **__: x * (tf.math.erf(x / 2**0.5) + 1) * 0.5
        ):
            frozen = freeze()
        ports = {"input_names": ["x:0"], "output_names": [frozen.outputs[0].name]}
        tf2onnx.convert.from_graph_def(frozen.graph.as_graph_def(), **ports, **onnx)
    try:
        converter = tf.lite.TFLiteConverter.from_concrete_functions([freeze()])
        (folder / "model.tflite").write_bytes(converter.convert())
    except Exception as error:  # the converter has no narrower class
        print(f"{folder.name} has no LiteRT file: {type(error).__name__}", file=sys.stderr)


def export_training(folder: Path, model: keras.Model, x: Array, optimizer: Any) -> None:
    optimizer.build(model.trainable_variables)

    def step(x: tf.Tensor, labels: tf.Tensor) -> dict[str, tf.Tensor]:
        with tf.GradientTape() as tape:
            logits = model(x, training=True)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return {"y": loss}

    labels = np.arange(len(x), dtype=np.int32) % 10
    save(folder, step, model.variables + optimizer.variables, x=x, labels=labels)


def main(folder: str, group: str) -> None:
    for name, (build, batch, optimizer) in GROUPS[group].items():
        print(f"Exporting {group}/{name}", file=sys.stderr)
        keras.utils.set_random_seed(1)
        model = build()
        if optimizer:
            export_training(Path(folder, name), model, example(model, batch), optimizer())
        else:
            export_inference(Path(folder, name), model, example(model, batch))


if __name__ == "__main__":
    main(*sys.argv[1:])
