"""Limits, clients that stall or leave, flags, and the way out."""

import gzip
import json
import signal
import subprocess
import threading

import grpc
import pytest
from harness import BUILD, PATIENCE, eventually

FOR_EVER, INT64 = 2**62, 9
REQUESTS = ":tensorflow:serving:request_count"


def send(server, instances, missing=0):
    """Sends all but the last bytes of a request, and gives the connection."""
    body = json.dumps({"instances": instances})
    text = f"POST /v1/models/m:predict HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    connection = server.connect()
    connection.sendall(text[: len(text) - missing].encode())
    return connection


def status_of(connection):
    with connection:
        return int(connection.recv(999).split()[1])


def test_a_run_ends_when_nobody_waits_for_it(deploy, start, grpc_predict):
    deploy("spin", 1)
    server = start("--num_workers=1", "--max_queued_requests=1")
    running = send(server, [FOR_EVER])
    eventually(
        lambda: server.metric("opdock_queued_bytes") and not server.metric("opdock_queued_requests")
    )
    waiting = send(server, [3])
    eventually(lambda: server.metric("opdock_queued_requests") == 1)
    assert status_of(send(server, [3])) == 503

    running.close()
    assert status_of(waiting) == 200
    with pytest.raises(grpc.RpcError):
        grpc_predict(server.channel, [1], dtype=INT64, int64s=[FOR_EVER], timeout=0.2)
    assert server.predict([3]) == [3]
    assert server.metric(REQUESTS, model_name="m", status="CANCELLED") >= 1
    eventually(lambda: server.metric("opdock_queued_bytes") == 0)


def test_a_request_has_only_so_much_time(deploy, start, grpc_predict):
    deploy("spin", 1)
    server = start("--rest_api_timeout_in_ms=100", "--grpc_timeout_in_ms=100")
    status, reply = server.post("m:predict", {"instances": [FOR_EVER]})
    assert status == 504 and "--rest_api_timeout_in_ms" in reply["error"]
    with pytest.raises(grpc.RpcError, match="--grpc_timeout_in_ms"):
        grpc_predict(server.channel, [1], dtype=INT64, int64s=[FOR_EVER])


def test_stalled_clients_hold_no_worker_and_are_dropped(deploy, start):
    deploy("times2", 1)
    server = start("--num_workers=1", "--client_timeout_in_ms=300")
    silent, in_head, in_body = server.connect(), send(server, [1], 30), send(server, [1], 2)
    deaf = send(server, [0] * 3_000_000)
    assert server.predict([1]) == [2]
    assert (silent.recv(1), status_of(in_head), status_of(in_body)) == (b"", 408, 408)
    eventually(lambda: server.metric("opdock_queued_bytes") == 0)

    release = threading.Event()
    stub = server.channel.stream_unary("/tensorflow.serving.PredictionService/Predict")
    with pytest.raises(grpc.RpcError, match="--client_timeout_in_ms"):
        stub(iter(release.wait, True), timeout=PATIENCE)
    release.set()
    deaf.close()


def test_requests_have_only_so_much_room(deploy, start, grpc_predict):
    deploy("times2", 1)
    server = start("--max_request_bytes=100000", "--max_queued_bytes=200000")
    status, reply = server.post("m:predict", {"instances": [0] * 1_000_000})
    assert status == 413 and "--max_request_bytes" in reply["error"]
    path, packed = "/v1/models/m:predict", gzip.compress(b" " * 10**7)
    assert server.request("POST", path, iter([b" " * 60_000] * 2)).status == 413
    assert server.request("POST", path, packed, {"Content-Encoding": "gzip"}).status == 429
    assert server.request("GET", path, headers={"Cookie": "x" * 100_000}).status == 431
    with pytest.raises(grpc.RpcError, match="RESOURCE_EXHAUSTED"):
        grpc_predict(server.channel, [50_000], content=bytes(200_000))

    with send(server, [0] * 30_000, 1), send(server, [0] * 30_000, 1):
        eventually(lambda: server.metric("opdock_queued_bytes") > 180_000)
        assert status_of(send(server, [0] * 30_000)) == 503
    eventually(lambda: server.metric("opdock_queued_bytes") == 0)
    assert server.predict([1]) == [2]


def test_a_port_has_only_so_many_connections(deploy, start, grpc_predict):
    deploy("times2", 1)
    server = start("--max_connections=1")
    with server.connect():
        status, reply = server.get("m")
        assert status == 503 and "--max_connections" in reply["error"]
    eventually(lambda: server.get("m")[0] == 200)

    def answers():
        with server.new_channel() as channel:
            try:
                return grpc_predict(channel, [1])
            except grpc.RpcError:
                return False

    grpc_predict(server.channel, [1])
    assert not answers()
    server.channel.close()
    eventually(answers)


def test_sigterm_finishes_what_was_accepted(deploy, start, grpc_predict, tmp_path):
    deploy("times2", 1)
    (tmp_path / "batching").write_text("batch_timeout_micros { value: 100000000 }")
    server = start("--enable_batching", f"--batching_parameters_file={tmp_path}/batching")
    replies = []
    caller = threading.Thread(
        target=lambda: replies.append(grpc_predict(server.channel, [1], floats=[2]))
    )
    caller.start()
    idle, queued, unfinished = server.connect(), send(server, [1]), send(server, [1], 1)
    eventually(lambda: server.metric("opdock_queued_requests") == 2)

    server.process.send_signal(signal.SIGTERM)
    assert idle.recv(1) == b""
    with pytest.raises(ConnectionRefusedError):
        server.connect()
    unfinished.sendall(b"}")
    assert (status_of(queued), status_of(unfinished)) == (200, 200)
    caller.join()
    assert replies[0]["y"].floats == [4]
    assert server.process.wait(PATIENCE) == 0


def test_flags_of_tensorflow_serving_are_taken(deploy, start):
    deploy("times2", 1)
    flags = """--enable_batching=false --model_config_file= --model_name=last --num_load_threads=4
        --xla_cpu_compilation_enabled --rest_api_enable_cors_support=true --rest_api_num_threads=48
        --grpc_channel_arguments=grpc.max_connection_age_ms=2000,grpc.primary_user_agent=x"""
    server = start(*flags.split())
    assert server.log().count("is ignored") == 2
    assert [server.predict([1], model="last") for _ in range(3)] == [[2]] * 3
    response = server.request("OPTIONS", "/v1/models/last:predict", None, {"Origin": "http://a"})
    assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (200, "*")

    clash = start(f"--port={server.grpc_port}", waits=False)
    clash.await_log("Address already in use")
    assert clash.process.wait(PATIENCE) == 1


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ("", 2, "--model_base_path"),
        ("--model_base_path=m --use_alts_credentials", 2, "would let anyone in"),
        ("--model_base_path=m --enable_bathcing", 2, "--enable_bathcing"),
        ("--model_base_path=m --batching_parameters_file=x", 2, "needs --enable_batching"),
        ("--model_base_path=gs://bucket/m", 1, "is remote"),
        ("--model_config_file=absent", 1, "cannot read absent"),
        ("--model_base_path=m/1 --file_system_poll_wait_seconds=0", 1, "is a SavedModel itself"),
        ("--help", 0, "--rest_api_port"),
    ],
)
def test_a_wrong_start_says_why(deploy, tmp_path, flags, status, words):
    deploy("times2", 1)
    command = [BUILD / "bin/opdock", "serve", "--port=0", "--grpc_socket_path=s", *flags.split()]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert run.returncode == status
    assert words in run.stdout + run.stderr
