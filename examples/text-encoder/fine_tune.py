"""Fine-tunes the encoder that prepare.py wrote, to sort definitions into WordNet's 45 classes.

It resumes from its last checkpoint, logs for TensorBoard, and ends by writing a SavedModel.
"""

import argparse
import statistics
import time
from pathlib import Path

import numpy as np

import opdock
from opdock import ops, train

CLASSES = 45
STEPS_BETWEEN_CHECKPOINTS = 100


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="what prepare.py wrote")
    parser.add_argument("--run", default="run", help="the name of the folder for the results")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--rate", type=float, default=3e-4)
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    run = args.folder / args.run
    model = opdock.load(args.folder / "encoder")
    scope = opdock.Scope(model.graph)

    records = ops.Placeholder(scope, "string", shape=[None])
    shape = model.signatures["serving_default"].inputs["ids"].shape
    assert shape is not None
    features = train.parse_examples(
        scope, records, {"ids": ("int64", shape[1:]), "label": ("int64", [])}
    )
    encoder = model.apply({"ids": features["ids"]})
    embedding = encoder.outputs["embedding"]
    assert embedding.shape is not None and embedding.shape[1] is not None

    variables = train.Variables()
    variables.adopt(scope, encoder.variables)
    kernel = variables.add(scope, "head/kernel", train.zeros(scope, [embedding.shape[1], CLASSES]))
    bias = variables.add(scope, "head/bias", train.zeros(scope, [CLASSES]))
    logits = embedding @ kernel + bias
    losses = ops.SparseSoftmaxCrossEntropyWithLogits(scope, logits, features["label"]).loss
    loss = ops.Mean(scope, losses, 0)
    warmup = args.steps // 10
    training = train.minimize(
        scope,
        loss,
        variables,
        "AdamW",
        lr=args.rate,
        weight_decay=0.01,
        no_decay=["*bias*", "*LayerNorm*"],
        schedule=train.Schedule(warmup_steps=warmup, cosine_steps=args.steps - warmup),
        clip_norm=1.0,
    )

    session = model.session
    saver = train.Saver(scope, variables, run / "checkpoints", keep=1)
    saver.restore_or_initialize(session)
    first = int(session.run(training.step))
    log = train.EventWriter(run / "logs", resumes_at=first)
    # The records are in a random order already, so the reader need not shuffle them.
    batches = train.RecordReader(
        args.folder / "train.tfrecord.gz", args.batch, epochs=None, skip=first
    )
    seconds = []
    progress = train.Progress(range(first, args.steps), start=first)
    for step in progress:
        began = time.perf_counter()
        value = float(session.run(loss, {records: next(batches)}, [training.update]))
        seconds.append(time.perf_counter() - began)
        log.add_scalar("loss", value, step)
        progress.show(loss=value)
        if (step + 1) % STEPS_BETWEEN_CHECKPOINTS == 0 or step + 1 == args.steps:
            saver.save(session, step + 1)
    if seconds:
        print(f"a step takes {1000 * statistics.median(seconds):.0f} ms")

    model.export(
        run / "classifier", {"serving_default": ({"ids": features["ids"]}, {"logits": logits})}
    )
    is_right = ops.Equal(scope, ops.ArgMax(scope, logits, 1), features["label"])
    tests = train.RecordReader(args.folder / "test.tfrecord.gz", 100)
    results = [session.run(is_right, {records: batch}) for batch in tests]
    print(f"accuracy {np.concatenate(results).mean():.1%}")


if __name__ == "__main__":
    main()
