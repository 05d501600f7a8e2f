"""Training a loaded model, the optimizer's options, and writing SavedModels."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tensorboard.summary.writer.record_writer import RecordWriter

import opdock
from opdock import errors, ops, train

PROGRAM = Path(opdock.__file__).parent / "bin" / "opdock"
IDS = np.array([[1, 4, 4], [0, 2, 1]], np.int32)


@pytest.fixture
def encoder(scope, tmp_path):
    """Like an export of Keras: one call, which reads whole variables through their handles."""
    variables = train.Variables()
    table = variables.add(scope, "words/table", train.glorot_uniform(scope, [6, 4], seed=1))
    kernel = variables.add(scope, "dense/kernel", train.glorot_uniform(scope, [4, 3], seed=2))
    mean = variables.add(scope, "norm/moving_mean", [0.1, 0.2, 0.3])

    def body(s, arguments):
        table, kernel, mean = (ops.ReadVariableOp(s, it, dtype="float32") for it in arguments[1:])
        pooled = ops.Mean(s.named("pooled"), ops.GatherV2(s, table, arguments[0], 0), 1)
        return [ops.Tanh(s, pooled @ kernel - mean)]

    encode = opdock.define_function(scope, "encode", ["int32", *["resource"] * 3], body)
    ids = ops.Placeholder(scope, "int32", shape=[None, 3])
    (y,) = opdock.call(scope, encode, [ids, table.handle, kernel.handle, mean.handle])
    session = opdock.Session(scope.graph)
    session.run(targets=variables.initializers())
    session.export(tmp_path / "encoder", {"serving_default": ({"ids": ids}, {"y": y})})
    return tmp_path / "encoder"


class Job:
    """The encoder with a new head, which learns the first of each row's ids."""

    def __init__(self, folder, rule="AdamW", trainable=None, **options):
        self.model = opdock.load(folder)
        self.session = self.model.session
        self.scope = scope = opdock.Scope(self.model.graph)
        self.ids = ops.Placeholder(scope, "int32", shape=[None, 3])
        self.applied = self.model.apply({"ids": self.ids})
        self.variables = train.Variables()
        self.variables.adopt(scope, self.applied.variables, trainable=trainable)
        head = self.variables.add(scope, "head", train.glorot_uniform(scope, [3, 6], seed=3))
        self.logits = self.applied.outputs["y"] @ head
        losses = ops.SparseSoftmaxCrossEntropyWithLogits(scope, self.logits, self.ids[:, 0]).loss
        self.loss = ops.Mean(scope, losses, 0)
        self.training = train.minimize(scope, self.loss, self.variables, rule, lr=0.05, **options)
        self.session.run(targets=self.variables.initializers())

    def run(self, ids=IDS):
        return self.session.run(self.loss, {self.ids: ids}, [self.training.update])

    def state(self):
        return {it.name: self.session.run(it) for it in self.variables.all()}


def test_only_the_chosen_variables_are_trained(encoder):
    for trainable, wanted in ((None, {"words/table", "dense/kernel"}), (["d*"], {"dense/kernel"})):
        job = Job(encoder, trainable=trainable)
        before = job.state()
        losses = [job.run() for _ in range(40)]
        assert losses[-1] < losses[0] / 2
        changed = {name for name, it in job.state().items() if not np.array_equal(it, before[name])}
        assert {name for name in changed if not name.startswith("AdamW")} == {"head", *wanted}
    with pytest.raises(errors.NotFoundError, match=r"'dnse\*'.*dense/kernel"):
        Job(encoder, trainable=["dnse*"])


def test_freezing_a_layer_leaves_the_statistics_frozen_too(encoder):
    job = Job(encoder)
    adopted = train.Variables().adopt(job.scope, job.applied.variables, frozen="words/*")
    assert [it.name for it in adopted if it.trainable] == ["dense/kernel"]
    with pytest.raises(errors.NotFoundError, match=r"'word/\*'.*words/table"):
        train.Variables().adopt(job.scope, job.applied.variables, frozen=["word/*"])


def test_inner_tensors_are_listed_and_fetched(encoder):
    job = Job(encoder)
    pooled = job.session.run(job.applied.tensors["encode/pooled"], {job.ids: IDS})
    np.testing.assert_allclose(pooled, job.state()["words/table"][IDS].mean(1), atol=1e-7)
    assert "again/encode/pooled" in job.model.apply({"ids": job.ids}, prefix="again").tensors


def test_inputs_that_do_not_fit_leave_the_graph_as_it_was(encoder):
    job = Job(encoder)
    attempts = {"missing": {}, "no input 'x'": {"x": job.ids}, r"\[\?,3\]": {"ids": job.ids[:, :2]}}
    count = len(job.model.graph.operations())
    for message, inputs in attempts.items():
        with pytest.raises(errors.InvalidArgumentError, match=message):
            job.model.apply(inputs)
    assert len(job.model.graph.operations()) == count


def test_lazy_adam_leaves_other_rows_alone_and_makes_no_dense_gradient(encoder):
    lazy, dense = Job(encoder, "LazyAdam", weight_decay=0.1), Job(encoder, weight_decay=0.1)
    before = lazy.state()["words/table"]
    for job in (lazy, dense) * 3:
        job.run()
    used, unused = [0, 1, 2, 4], [3, 5]
    table = lazy.state()["words/table"]
    np.testing.assert_allclose(table[used], dense.state()["words/table"][used], atol=1e-6)
    assert np.array_equal(table[unused], before[unused])
    gradients = [it for it in lazy.model.graph.operations() if "GatherV2_grad" in it.name]
    assert not gradients


@pytest.mark.parametrize("rule", ["AdamW", "LazyAdam"])
def test_accumulated_runs_make_the_step_of_one_large_batch(encoder, rule):
    options = {"clip_norm": 0.1, "schedule": train.Schedule(cosine_steps=9)}
    whole, parts = Job(encoder, rule, **options), Job(encoder, rule, accumulate=2, **options)
    for ids in (IDS, IDS + 1, IDS[::-1] // 2) * 2:
        whole.run(ids)
        parts.run(ids[:1])
        parts.run(ids[1:])
    state = parts.state()
    for name, value in whole.state().items():
        np.testing.assert_allclose(state[name], value, atol=1e-5, err_msg=name)


def test_adamw_with_a_schedule_and_clipping_follows_the_formulas(scope):
    variables = train.Variables()
    x = np.array([3.0, -4.0])
    kernel, bias = variables.add(scope, "kernel", x[:1]), variables.add(scope, "bias", x[1:])
    schedule = train.Schedule(warmup_steps=2, cosine_steps=4, final_fraction=0.2)
    loss = ops.L2Loss(scope, kernel) + ops.L2Loss(scope, bias)
    options = {"weight_decay": 0.3, "no_decay": ["b*"], "schedule": schedule, "clip_norm": 4}
    training = train.minimize(scope, loss, variables, "AdamW", lr=0.5, **options)
    fraction = train.rate_fraction(scope, schedule, training.step)
    session = opdock.Session(scope.graph)
    session.run(targets=variables.initializers())
    m = v = 0
    wave = [0.6 + 0.4 * np.cos(np.pi * i / 4) for i in range(5)]
    for step, wanted in enumerate([0, 0.5, *wave, 0.2], 1):
        assert session.run(fraction, targets=[training.update]) == pytest.approx(wanted)
        gradient = x * min(1, 4 / np.linalg.norm(x))
        m, v = 0.9 * m + 0.1 * gradient, 0.999 * v + 0.001 * gradient**2
        rate = 0.5 * wanted
        x = x * (1 - rate * np.array([0.3, 0]))
        x -= rate * np.sqrt(1 - 0.999**step) / (1 - 0.9**step) * m / (np.sqrt(v) + 1e-7)
        np.testing.assert_allclose(np.concatenate(session.run([kernel, bias])), x, rtol=1e-12)


@pytest.mark.parametrize("rule", ["AdamW", "LazyAdam"])
def test_stopping_and_resuming_ends_with_the_same_bits(encoder, tmp_path, rule):
    with open(tmp_path / "rows", "wb") as file:
        for row in np.random.default_rng(1).integers(0, 6, (21, 3), np.int32):
            RecordWriter(file).write(row.tobytes())

    def train_until(end, folder):
        job = Job(encoder, rule, accumulate=2, clip_norm=0.5, schedule=train.Schedule(3, 9))
        saver = train.Saver(job.scope, job.variables, folder)
        prefix = saver.restore_or_initialize(job.session)
        first = int(prefix.rpartition("-")[2]) if prefix else 0
        batches = train.RecordReader(
            tmp_path / "rows", 4, shuffle_buffer=8, epochs=None, skip=first
        )
        for _ in range(first, end):
            job.run(np.frombuffer(b"".join(next(batches)), np.int32).reshape(4, 3))
        saver.save(job.session, end)
        return {name: value.tobytes() for name, value in job.state().items()}

    for end in (1, 7, 14):
        train_until(end, tmp_path / "stopped")
    assert train_until(24, tmp_path / "stopped") == train_until(24, tmp_path / "straight")


def test_an_export_has_the_trained_values_and_nothing_of_the_optimizer(encoder):
    job = Job(encoder)
    job.run()
    signatures = {"classify": ({"ids": job.ids}, {"logits": job.logits}), **job.model.signatures}
    job.model.export(encoder, signatures)
    assert [path.name for path in encoder.parent.iterdir()] == ["encoder"]
    model = opdock.load(encoder)
    wanted = job.session.run(job.logits, {job.ids: IDS})
    assert np.array_equal(model.signatures["classify"](IDS)["logits"], wanted)
    assert np.array_equal(model(IDS)["y"], job.model(IDS)["y"])
    saved = set(opdock.Checkpoint(encoder / "variables" / "variables"))
    assert saved == {"words/table", "dense/kernel", "norm/moving_mean", "head"}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_failed_export_leaves_the_folder_as_it_was(encoder):
    job = Job(encoder)
    unset = train.Variables().add(job.scope, "unset", 1.0)
    before = contents(encoder.parent)
    with pytest.raises(errors.FailedPreconditionError, match="unset"):
        job.model.export(encoder, {"f": ({}, {"y": unset})})
    with pytest.raises(errors.InvalidArgumentError, match=r"signature 'f'.*placeholder"):
        job.model.export(encoder, {"f": ({}, {"y": job.logits})})
    with pytest.raises(errors.AlreadyExistsError, match="would delete 'encoder'"):
        job.model.export(encoder.parent)
    assert contents(encoder.parent) == before


def test_an_export_deletes_no_other_checkpoint_among_the_variables(encoder):
    model = opdock.load(encoder)
    model.save(encoder / "variables" / "best")
    before = contents(encoder)
    with pytest.raises(errors.AlreadyExistsError, match="would delete 'variables/best"):
        model.export(encoder)
    assert contents(encoder) == before


@pytest.fixture
def dictionary(scope, tmp_path):
    """A model with a table that an asset fills, and one whose contents are saved."""
    (tmp_path / "words.txt").write_text("red\ngreen\n")
    path = ops.Placeholder(scope, "string", shape=[])
    lines = ops.HashTableV2(scope, "string", "int64")
    fill = ops.InitializeTableFromTextFileV2(scope, lines, path, -2, -1)
    bonuses = ops.MutableHashTableV2(scope, "string", "int64")
    text = ops.Placeholder(scope, "string", shape=[None])
    y = sum(ops.LookupTableFindV2(scope, it, text, np.int64(-1)) for it in (lines, bonuses))
    session = opdock.Session(scope.graph)
    session.run(targets=[ops.LookupTableInsertV2(scope, bonuses, ["green"], np.array([10]))])
    signatures = {"serving_default": ({"text": text}, {"y": y})}
    folder = tmp_path / "dictionary"
    session.export(folder, signatures, init_ops=[fill], assets={path: tmp_path / "words.txt"})
    (tmp_path / "words.txt").unlink()
    return folder


def test_tables_and_assets_go_from_export_to_export(dictionary, tmp_path):
    subprocess.run([PROGRAM, "export", dictionary, tmp_path / "copy"], check=True)
    shutil.rmtree(dictionary)
    assert opdock.load(tmp_path / "copy")(["red", "green", "pink"])["y"].tolist() == [-1, 11, -2]


def test_an_export_copies_no_file_from_outside_the_model(dictionary, tmp_path):
    model = opdock.load(dictionary)
    (tmp_path / "private").write_text("secret\n")
    (dictionary / "assets" / "words.txt").unlink()
    (dictionary / "assets" / "words.txt").symlink_to(tmp_path / "private")
    with pytest.raises(errors.PermissionDeniedError, match=r"words\.txt"):
        model.export(tmp_path / "copy")


def test_the_program_gives_a_graph_a_new_signature(tmp_path):
    model = Path(__file__).parents[2] / "examples" / "tiny-model"
    names = ["--input", "x", "--output", "scores=sum"]
    subprocess.run([PROGRAM, "export", model, tmp_path / "cut", *names], check=True)
    x = np.ones((1, 4), np.float32)
    wanted = opdock.load(model).session.run("sum", {"x": x})
    assert np.array_equal(opdock.load(tmp_path / "cut")(x=x)["scores"], wanted)


RANK_PROGRAM = """
import sys
import opdock
from opdock import train

runtime = opdock.Runtime(train.for_launcher())
ranks = train.Ranks(runtime)
scope = opdock.Scope(runtime)
variables = train.Variables()
x = variables.add(scope, "x", 0.0)
loss = x * (ranks.rank + 1)
training = train.minimize(scope, loss, variables, "GradientDescent", lr=1, ranks=ranks)
saver = train.Saver(scope, variables, sys.argv[1], ranks=ranks)
session = opdock.Session(scope.graph)
saver.restore_or_initialize(session)
session.run(targets=[training.update])
saver.save(session, 1)
assert session.run(ranks.gather(scope, x[None])).tolist() == [-1.5, -1.5]
"""


@pytest.mark.skipif(
    not (PROGRAM.parents[1] / "lib/opdock/mpi.so").exists(), reason="the mpi plugin is not built"
)
def test_ranks_apply_their_mean_gradient(tmp_path):
    as_root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    command = [
        "mpiexec",
        "--oversubscribe",
        "-n",
        "2",
        sys.executable,
        "-c",
        RANK_PROGRAM,
        tmp_path,
    ]
    subprocess.run(command, env=os.environ | as_root, check=True, timeout=120)
    assert opdock.Checkpoint(tmp_path / "ckpt-1")["x"] == -1.5
