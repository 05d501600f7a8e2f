"""TFRecord files and event files, held against TensorBoard's own writer and reader."""

import gzip
import io
import zlib

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.summary.writer.record_writer import RecordWriter

import opdock
from opdock import errors, ops, train


def framed(records):
    file = io.BytesIO()
    for record in records:
        RecordWriter(file).write(record)
    return file.getvalue()


@pytest.fixture
def files(tmp_path):
    """The numbers below 50, in a plain file, an empty one and two compressed ones."""
    parts = [
        (range(20), bytes),
        (range(0), bytes),
        (range(20, 37), gzip.compress),
        (range(37, 50), zlib.compress),
    ]
    paths = [tmp_path / f"part-{i}" for i in range(len(parts))]
    for path, (numbers, pack) in zip(paths, parts, strict=True):
        path.write_bytes(pack(framed(b"%d" % number for number in numbers)))
    return paths


def read(*arguments, **options):
    return [list(map(int, batch)) for batch in train.RecordReader(*arguments, **options)]


def flat(batches):
    return [number for batch in batches for number in batch]


def test_batches_run_on_through_files_and_epochs(files):
    batches = read(files, 8, epochs=2)
    assert flat(batches) == [*range(50)] * 2
    assert [len(batch) for batch in batches] == [8] * 12 + [4]


def test_each_epoch_has_every_record_in_an_order_of_its_own(files):
    first, second = read(files, 50, shuffle_buffer=16, seed=3, epochs=2)
    assert sorted(first) == sorted(second) == [*range(50)]
    assert len({tuple(first), tuple(second), tuple(range(50))}) == 3
    assert read(files, 50, shuffle_buffer=16, seed=3) == [first]
    assert read(files, 50, shuffle_buffer=16, seed=4) != [first]


@pytest.mark.parametrize("size", [5, 7])
def test_resuming_at_any_batch_repeats_no_record_and_skips_none(files, size):
    options = {"shuffle_buffer": 9, "epochs": 4, "shard": 1, "shards": 2}
    whole = read(files, size, **options)
    for used in range(len(whole) + 2):
        assert read(files, size, skip=used, **options) == whole[used:]


def test_resuming_late_reads_at_most_two_epochs(files):
    assert next(train.RecordReader(files, epochs=None, skip=50 * 10**12 + 7)) == [b"7"]


def test_shards_share_out_the_records_and_end_together(files):
    shards = [read(files, 5, shuffle_buffer=8, shard=i, shards=3) for i in range(3)]
    assert [len(shard) for shard in shards] == [4, 4, 4]
    assert sorted(number for shard in shards for number in flat(shard)) == [*range(50)]


def test_records_that_look_like_gzip_and_joined_gzip_files_are_read(tmp_path):
    record = b"7" * 0x8B1F
    (tmp_path / "plain").write_bytes(framed([record, b""]))
    (tmp_path / "joined").write_bytes(gzip.compress(framed([b"1"])) * 2)
    (batch,) = train.RecordReader([tmp_path / "plain", tmp_path / "joined"], 9)
    assert list(batch) == [record, b"", b"1", b"1"]


def test_any_damage_is_data_loss_at_its_record(tmp_path):
    whole = framed([b"1", b"2", b"3"])
    path = tmp_path / "damaged"
    for place in range(18, 34):  # in the second record
        flipped = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        for contents in (flipped, whole[:place], gzip.compress(flipped)):
            path.write_bytes(contents)
            reader = train.RecordReader(path)
            assert next(reader) == [b"1"]
            for _ in range(2):
                with pytest.raises(errors.DataLossError, match="damaged: the record at offset 17"):
                    next(reader)
    path.write_bytes(gzip.compress(whole)[:-3])
    with pytest.raises(errors.DataLossError, match="cut short"):
        read(path)


def test_bad_arguments_are_refused(files, tmp_path):
    with pytest.raises(errors.NotFoundError, match="absent"):
        train.RecordReader([*files, tmp_path / "absent"])
    for arguments in ([[]], [tmp_path], [files, 0]):
        with pytest.raises(errors.InvalidArgumentError):
            train.RecordReader(*arguments)
    with pytest.raises(errors.InvalidArgumentError, match="no shard 2"):
        train.RecordReader(files, shard=2, shards=2)
    with pytest.raises(errors.InvalidArgumentError, match="no record"):
        read(files[1], epochs=None)


def test_examples_are_parsed(scope):
    ids = b"\x0a\x0d\x0a\x03ids\x12\x06\x1a\x04\x0a\x02\x07\x09"  # the int64s 7 and 9
    records = opdock.constant(scope, [b"\x0a\x0f" + ids] * 3)
    session = opdock.Session(scope.graph)
    parsed = train.parse_examples(scope, records, {"ids": ("int64", [2])})
    assert session.run(parsed["ids"]).tolist() == [[7, 9]] * 3
    with pytest.raises(errors.InvalidArgumentError, match="label"):
        session.run(train.parse_examples(scope, records, {"label": ("float32", [])})["label"])
    with pytest.raises(errors.InvalidArgumentError, match="'ids' needs a fixed shape"):
        train.parse_examples(scope, records, {"ids": ("int64", [None])})


def test_tensorboard_reads_scalars_histograms_and_the_graph(scope, tmp_path):
    ops.Neg(scope.named("negated"), 1.0)
    values = np.random.default_rng(1).normal(size=(30, 20))
    log = train.EventWriter(tmp_path / "logs")
    log.add_graph(scope.graph)
    for step in range(3):
        log.add_scalar("loss/größe", np.float32(step / 2), step)
    log.add_histogram("weights", values, 2)
    log.add_histogram("weights", [4, 4], 3)
    with pytest.raises(errors.InvalidArgumentError, match=r"'weights'.*NaN"):
        log.add_histogram("weights", [np.nan], 4)

    events = EventAccumulator(str(tmp_path / "logs"), {"histograms": 0}).Reload()
    assert [(it.step, it.value) for it in events.Scalars("loss/größe")] == [
        (0, 0),
        (1, 0.5),
        (2, 1),
    ]
    assert "negated" in [node.name for node in events.Graph().node]
    normal, constant = (event.histogram_value for event in events.Histograms("weights"))
    counts, edges = np.histogram(values, len(normal.bucket))
    assert normal.bucket == counts.tolist()
    assert normal.bucket_limit == pytest.approx(edges[1:])
    assert (normal.num, normal.min) == (600, values.min())
    assert (normal.sum, normal.sum_squares) == pytest.approx((values.sum(), (values**2).sum()))
    assert (constant.bucket_limit, constant.bucket) == ([4], [2])


def test_a_resumed_run_hides_the_steps_that_it_repeats(tmp_path):
    for first, value in ((0, 1), (2, 5)):
        log = train.EventWriter(tmp_path, resumes_at=first)
        for step in range(first, 4):
            log.add_scalar("loss", value, step)
    events = EventAccumulator(str(tmp_path)).Reload()
    assert [event.value for event in events.Scalars("loss")] == [1, 1, 5, 5]


def test_a_log_that_cannot_be_written_is_an_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(errors.FailedPreconditionError, match="cannot write"):
        train.EventWriter(tmp_path / "file")
