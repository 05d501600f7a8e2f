"""Exports a pretrained BERT encoder with Keras, and writes WordNet's definitions as TFRecord files.

This is the only step that needs TensorFlow. It also needs huggingface_hub, safetensors and
tokenizers before 1.0, and the Debian package wordnet-base.
"""

import argparse
import json
import random
from pathlib import Path
from typing import Any

import huggingface_hub
import keras
import numpy as np
import safetensors.numpy
import tensorflow as tf
import tokenizers

LENGTH = 24  # tokens; longer definitions are cut
PADDING = 0
TEST_SIZE = 2000
FILES = ("config.json", "model.safetensors", "tokenizer.json")


class Encoder:
    """Builds BERT from Keras's layers, without dropout, and gives each layer its weights."""

    def __init__(self, folder: Path) -> None:
        self.config = json.loads((folder / "config.json").read_text())
        self.weights = safetensors.numpy.load_file(folder / "model.safetensors")

    def model(self) -> keras.Model:
        ids = keras.Input((LENGTH,), dtype="int64", name="ids")
        is_token = keras.ops.cast(keras.ops.not_equal(ids, PADDING), "float32")
        x = self.embed(ids)
        for index in range(self.config["num_hidden_layers"]):
            x = self.block(f"encoder.layer.{index}", x, is_token)
        shares = is_token / keras.ops.sum(is_token, axis=1, keepdims=True)
        return keras.Model(ids, {"embedding": keras.ops.sum(x * shares[:, :, None], axis=1)})

    def embed(self, ids: Any) -> Any:
        table = self.weights["embeddings.word_embeddings.weight"]
        words = keras.layers.Embedding(*table.shape, weights=[table], name="words")(ids)
        places = self.weights["embeddings.position_embeddings.weight"][:LENGTH]
        kind = self.weights["embeddings.token_type_embeddings.weight"][0]
        return self.norm("embeddings.LayerNorm", words + (places + kind)[None])

    def block(self, name: str, x: Any, is_token: Any) -> Any:
        heads, width = self.config["num_attention_heads"], self.config["hidden_size"]
        query, key, value = (
            keras.ops.reshape(
                self.dense(f"{name}.attention.self.{part}", x), (-1, LENGTH, heads, width // heads)
            )
            for part in ("query", "key", "value")
        )
        scores = keras.ops.einsum("bqhd,bkhd->bhqk", query, key) * (width // heads) ** -0.5
        shares = keras.ops.softmax(scores + (is_token[:, None, None, :] - 1) * 1e9)
        mixed = keras.ops.einsum("bhqk,bkhd->bqhd", shares, value)
        mixed = keras.ops.reshape(mixed, (-1, LENGTH, width))
        x = x + self.dense(f"{name}.attention.output.dense", mixed)
        x = self.norm(f"{name}.attention.output.LayerNorm", x)
        wide = self.dense(f"{name}.intermediate.dense", x, activation="gelu")
        return self.norm(f"{name}.output.LayerNorm", x + self.dense(f"{name}.output.dense", wide))

    def dense(self, name: str, x: Any, activation: str | None = None) -> Any:
        kernel, bias = self.weights[f"{name}.weight"].T, self.weights[f"{name}.bias"]
        return self.apply(keras.layers.Dense(len(bias), activation, name=name), x, [kernel, bias])

    def norm(self, name: str, x: Any) -> Any:
        layer = keras.layers.LayerNormalization(epsilon=self.config["layer_norm_eps"], name=name)
        return self.apply(layer, x, [self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]])

    @staticmethod
    def apply(layer: keras.Layer, x: Any, weights: list[np.ndarray]) -> Any:
        result = layer(x)
        layer.set_weights(weights)
        return result


def read_definitions(wordnet: Path) -> list[tuple[str, int]]:
    """Each with the number of its class, such as noun.animal, in a fixed random order."""
    definitions = []
    for part in ("noun", "verb", "adj", "adv"):
        for line in (wordnet / f"data.{part}").read_text().splitlines():
            if not line.startswith(" "):  # the licence is indented
                definitions.append((line.partition("|")[2].strip(), int(line.split()[1])))
    random.Random(1).shuffle(definitions)
    return definitions


def write_records(path: Path, definitions: list[tuple[str, int]], tokenizer: Any) -> None:
    with tf.io.TFRecordWriter(str(path), "GZIP") as writer:
        for text, label in definitions:
            *tokens, end_mark = (
                int(token) for token in tokenizer.encode(text).ids if token != PADDING
            )
            ids = [*tokens[: LENGTH - 1], end_mark]
            ids += [PADDING] * (LENGTH - len(ids))
            example = tf.train.Example()
            example.features.feature["ids"].int64_list.value.extend(ids)
            example.features.feature["label"].int64_list.value.append(label)
            writer.write(example.SerializeToString())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets the encoder and the records")
    parser.add_argument(
        "--model", default="sentence-transformers/all-MiniLM-L6-v2", help="a name or a folder"
    )
    parser.add_argument("--wordnet", type=Path, default=Path("/usr/share/wordnet"))
    args = parser.parse_args()

    source = Path(args.model)
    if not source.is_dir():
        paths = [huggingface_hub.hf_hub_download(args.model, name) for name in FILES]
        source = Path(paths[0]).parent
    args.folder.mkdir(parents=True, exist_ok=True)
    model = Encoder(source).model()
    model.export(args.folder / "encoder", verbose=False)

    tokenizer = tokenizers.Tokenizer.from_file(str(source / "tokenizer.json"))
    definitions = read_definitions(args.wordnet)
    write_records(args.folder / "test.tfrecord.gz", definitions[:TEST_SIZE], tokenizer)
    write_records(args.folder / "train.tfrecord.gz", definitions[TEST_SIZE:], tokenizer)


if __name__ == "__main__":
    main()
