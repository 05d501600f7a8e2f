"""Repeats a run of fine_tune.py in TensorFlow, and compares the losses and the classifiers.

Give it the same arguments. It fails if a loss of the first 50 steps differs by more than 1%.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from prepare import LENGTH
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

CLASSES = 45
COMPARED_STEPS = 50
FEATURES = {
    "ids": tf.io.FixedLenFeature([LENGTH], tf.int64),
    "label": tf.io.FixedLenFeature([], tf.int64),
}


def batches(path: Path, size: int) -> tf.data.Dataset:
    records = tf.data.TFRecordDataset(str(path), "GZIP").batch(size)
    return records.map(lambda batch: tf.io.parse_example(batch, FEATURES))


def accuracy(classify: Any, folder: Path) -> float:
    tests = batches(folder / "test.tfrecord.gz", 100)
    results = [np.argmax(classify(batch["ids"]), 1) == batch["label"] for batch in tests]
    return float(np.concatenate(results).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--run", default="run")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--rate", type=float, default=3e-4)
    args = parser.parse_args()
    run = args.folder / args.run

    encoder = tf.saved_model.load(args.folder / "encoder")
    width = encoder.signatures["serving_default"].structured_outputs["embedding"].shape[1]
    kernel = tf.Variable(tf.zeros([width, CLASSES]), name="head/kernel")
    bias = tf.Variable(tf.zeros([CLASSES]), name="head/bias")
    variables = [*encoder.trainable_variables, kernel, bias]
    warmup = args.steps // 10
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0, args.steps - warmup, warmup_target=args.rate, warmup_steps=warmup
    )
    optimizer = keras.optimizers.AdamW(schedule, weight_decay=0.01, global_clipnorm=1.0)
    optimizer.exclude_from_weight_decay([v for v in variables if v.shape.rank == 1])

    @tf.function
    def classify(ids: tf.Tensor) -> tf.Tensor:
        return encoder.serve(ids)["embedding"] @ kernel + bias

    @tf.function
    def take_step(batch: dict[str, tf.Tensor]) -> tf.Tensor:
        with tf.GradientTape() as tape:
            logits = classify(batch["ids"])
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(batch["label"], logits)
            loss = tf.reduce_mean(losses)
        optimizer.apply(list(map(tf.convert_to_tensor, tape.gradient(loss, variables))), variables)
        return loss

    losses, seconds = [], []
    for batch in batches(args.folder / "train.tfrecord.gz", args.batch).take(args.steps):
        began = time.perf_counter()
        losses.append(float(take_step(batch)))
        seconds.append(time.perf_counter() - began)
    print(f"a step takes {1000 * statistics.median(seconds):.0f} ms")

    logged = [event.value for event in EventAccumulator(str(run / "logs")).Reload().Scalars("loss")]
    errors = np.abs(np.divide(logged, losses) - 1)[:COMPARED_STEPS]
    for step in range(9, len(errors), 10):
        print(f"step {step + 1}: loss {losses[step]:.5f}, in opdock {logged[step]:.5f}")
    print(f"the first {len(errors)} losses differ by at most {errors.max():.4%}")

    print(f"accuracy {accuracy(classify, args.folder):.1%}")
    exported = tf.saved_model.load(run / "classifier")
    serve = exported.signatures["serving_default"]
    print(f"of opdock's export {accuracy(lambda ids: serve(ids)['logits'], args.folder):.1%}")
    sys.exit(int(not errors.max() <= 0.01))


if __name__ == "__main__":
    main()
