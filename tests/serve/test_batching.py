from concurrent.futures import ThreadPoolExecutor

import pytest


@pytest.fixture
def batching(deploy, start, tmp_path):
    """By default a batch waits until it has four rows."""

    def start_with(extra="", timeout=10**8):
        file = tmp_path / "batching.config"
        sizes = f"max_batch_size {{ value: 4 }} batch_timeout_micros {{ value: {timeout} }}"
        file.write_text(f"{sizes} {extra}")
        deploy("kinds", 1)
        return start("--enable_batching", f"--batching_parameters_file={file}")

    return start_with


def together(server, signature, *requests):
    """Gives the predictions, or the status of a failure."""

    def post(instances):
        status, reply = server.post(
            "m:predict", {"signature_name": signature, "instances": instances}
        )
        return reply.get("predictions", status)

    with ThreadPoolExecutor(len(requests)) as pool:
        return list(pool.map(post, requests))


def test_requests_are_joined_and_get_their_own_rows(batching):
    server = batching()
    for _ in range(2):  # the first batch earns the signature's trust
        sizes = together(server, "batch_size", [0], [0], [0, 0])
        assert together(server, "", [2], [4, 6], [8]) == [[3], [4, 5], [6]]
        rows = [[{"x": i, "tag": "a" * i}] for i in range(4)]
        tags = [reply[0]["tag_bytes"]["b64"] for reply in together(server, "pair", *rows)]
        assert tags == ["", "YQ==", "YWE=", "YWFh"]
    assert sizes == [[4], [4], [4, 4]]
    assert (
        server.metric("opdock_batch_size_sum") == 4 * server.metric("opdock_batch_size_count") > 0
    )
    assert server.predict([0] * 5, "batch_size") == [5] * 5  # too large for a batch


def test_a_bad_request_fails_alone(batching):
    server = batching()
    for _ in range(2):
        assert together(server, "lookup", [0], [1], [3], [2]) == [[10], [11], 400, [12]]


def test_signatures_that_cannot_be_batched_run_alone(batching):
    server = batching()
    assert "'total' runs unbatched" in server.log()
    assert "'count' runs unbatched: node 'AssignAddVariableOp' changes state" in server.log()
    assert together(server, "distinct", [1], [1], [1], [1]) == [[1]] * 4
    assert "'distinct' runs unbatched: for 3 rows of input" in server.log()


def test_no_answer_takes_its_size_from_another_request(batching):
    server = batching()
    for _ in range(2):
        assert together(server, "pairs", [1], [2], [3], [4]) == [[[1]], [[4]], [[9]], [[16]]]
        assert together(server, "one_hot", [0], [1], [0], [1]) == [[[1]], [[0, 1]]] * 2
        assert together(server, "doubled", *[[[1, 2, 3]]] * 4) == [[[2, 4, 6]]] * 4
    assert "'pairs' runs unbatched: an output had the shape [1,1]" in server.log()
    assert "'doubled' runs unbatched" not in server.log()


def test_batches_are_padded_as_the_file_says(batching):
    server = batching("allowed_batch_sizes: [2, 4] pad_variable_length_inputs: true", timeout=0)
    assert [server.predict([0], "batch_size") for _ in range(2)][-1] == [2]
    assert server.predict([0] * 3, "batch_size") == [4] * 3


@pytest.mark.parametrize(("pads", "widths"), [("true", [3, 3]), ("false", [1, 3])])
def test_rows_of_different_lengths_are_joined_only_on_request(batching, pads, widths):
    server = batching(f"pad_variable_length_inputs: {pads}")
    copies = 1 if pads == "true" else 2  # to fill each batch
    for _ in range(2):
        replies = together(server, "width", *[[[0]] * 2, [[0, 0, 0]] * 2] * copies)
    assert replies == [[width] * 2 for width in widths] * copies


def test_nothing_is_batched_without_the_flag(server):
    assert together(server, "batch_size", *[[0]] * 8) == [[1]] * 8
    assert server.metric("opdock_batch_size_count") == 0
