import struct
import subprocess

import grpc
import pytest
from grpc import StatusCode

FLOAT, INT8, STRING, COMPLEX, BOOL, HALF, RESOURCE = 1, 6, 7, 8, 10, 19, 20


def fails(code, words, call, *arguments, **options):
    with pytest.raises(grpc.RpcError) as caught:
        call(*arguments, **options)
    assert caught.value.code() == code, caught.value.details()
    assert words in caught.value.details()


@pytest.mark.parametrize(
    ("signature", "dtype", "given", "field", "values"),
    [
        ("", FLOAT, {"floats": [2, 4, 6]}, "floats", [3, 4, 5]),
        ("", FLOAT, {"content": struct.pack("3f", 2, 4, 6)}, "floats", [3, 4, 5]),
        ("", FLOAT, {"floats": [2, 4]}, "floats", [3, 4, 4]),
        ("", FLOAT, {}, "floats", [2, 2, 2]),
        ("int8", INT8, {"ints": [-128, 0, 127]}, "ints", [-128, 0, 127]),
        ("float16", HALF, {"halves": [0xBC00]}, "halves", [0xBC00] * 3),
        ("bool", BOOL, {"content": b"\0\1\2"}, "bools", [False, True, True]),
        ("complex64", COMPLEX, {"complex_floats": [1, 2]}, "complex_floats", [1, 2] * 3),
        ("string", STRING, {"strings": [b"a", b"\xff"]}, "strings", [b"a", b"\xff", b"\xff"]),
        ("string", STRING, {"content": b"\1\0\2abc"}, "strings", [b"a", b"", b"bc"]),
    ],
)
def test_predict(server, grpc_predict, signature, dtype, given, field, values):
    y = grpc_predict(server.channel, [3], signature, dtype, **given)["y"]
    assert (y.dtype, [dim.size for dim in y.shape.dim]) == (dtype, [3])
    assert getattr(y, field) == values


@pytest.mark.parametrize(
    ("dims", "options", "code", "words"),
    [
        ([1], {"floats": [1, 2]}, StatusCode.INVALID_ARGUMENT, "x: it has 2 values"),
        ([2], {"content": b"123"}, StatusCode.INVALID_ARGUMENT, "3 bytes are not the content"),
        ([-1], {}, StatusCode.INVALID_ARGUMENT, "negative"),
        ([2**32, 2**32], {}, StatusCode.INVALID_ARGUMENT, "too large"),
        ([10**10], {"floats": [1]}, StatusCode.RESOURCE_EXHAUSTED, "--max_request_bytes"),
        ([1], {"dtype": INT8}, StatusCode.INVALID_ARGUMENT, "to be float but int8"),
        ([1], {"dtype": RESOURCE}, StatusCode.INVALID_ARGUMENT, "cannot be sent"),
        ([1], {"signature": "pair"}, StatusCode.INVALID_ARGUMENT, "Missing but required: {tag}"),
        ([1], {"signature": "no"}, StatusCode.FAILED_PRECONDITION, 'key "no" not found'),
    ],
)
def test_bad_requests_are_told_why(server, grpc_predict, dims, options, code, words):
    fails(code, words, grpc_predict, server.channel, dims, **options)


def test_the_reply_names_its_version_and_obeys_the_filter(server, rpc):
    inputs = [{"key": b"x", "value": {"dtype": FLOAT}}, {"key": b"tag", "value": {"dtype": STRING}}]
    model = {"name": b"m", "signature_name": b"pair"}
    reply = rpc(server.channel, "Predict", model=model, inputs=inputs, output_filter=[b"y"])
    assert (reply.model.version.value, [it.key for it in reply.outputs]) == (7, [b"y"])


def test_examples(server, rpc, wire):
    def example(key, **kind):
        return wire.Example(features={"entries": [{"key": key, "value": kind}]}).SerializeToString()

    examples = [example(b"x", floats={"values": [x]}) for x in (1, 2)]
    context = example(b"label", strings={"values": [b"cat"]})
    given = {"with_context": {"examples": examples, "context": context}}
    regress, classify = ({"name": b"m", "signature_name": it} for it in (b"regress", b"classify"))
    values = rpc(server.channel, "Regress", model=regress, input=given).result
    classes = rpc(server.channel, "Classify", model=classify, input=given).result
    assert [row.value for row in values.rows] == [1, 2]
    assert [(row.classes[0].label, row.classes[0].score) for row in classes.rows] == [
        (b"cat", 1),
        (b"cat", 2),
    ]

    tasks = [
        {"model": classify, "method": b"tensorflow/serving/classify"},
        {"model": regress, "method": b"tensorflow/serving/regress"},
    ]
    first, second = rpc(server.channel, "MultiInference", tasks=tasks, input=given).results
    assert (first.classifications, second.regressions) == (classes, values)
    arguments = (StatusCode.INVALID_ARGUMENT, "Duplicate", rpc, server.channel, "MultiInference")
    fails(*arguments, tasks=tasks * 2, input=given)


def test_status_metadata_and_health(server, rpc, wire):
    (status,) = rpc(server.channel, "GetModelStatus", model={"name": b"m"}).versions
    assert (status.version, status.state) == (7, 30)
    reply = rpc(server.channel, "GetModelMetadata", model={"name": b"m"}, fields=[b"signature_def"])
    signatures = wire.SignatureDefMap.FromString(reply.metadata[0].value.value).signatures
    assert b"serving_default" in [it.key for it in signatures]
    assert server.channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == b"\x08\x01"
    fails(StatusCode.UNIMPLEMENTED, "", server.channel.unary_unary("/Some/Other"), b"")


def test_a_reload_needs_its_flag(server, deploy, start, rpc):
    def reload(target, **paths):
        models = [{"name": k.encode(), "base_path": bytes(v)} for k, v in paths.items()]
        config = {"model_config_list": {"config": models}}
        rpc(target.channel, "HandleReloadConfigRequest", config=config)

    deploy("times1", 1)
    other = deploy("times2", 1, "other").parent
    fails(StatusCode.PERMISSION_DENIED, "--allow_config_reload", reload, server, other=other)

    own = start("--allow_config_reload")
    fails(StatusCode.NOT_FOUND, "cannot read its base path", reload, own, m=other / "typo")
    assert own.predict([1]) == [1]
    reload(own, other=other)
    assert own.predict([1], model="other") == [2]
    assert own.post("m:predict", {"instances": [1]})[0] == 404


def test_tls_can_demand_a_certificate(deploy, start, grpc_predict, tmp_path):
    command = """openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=m
        -addext subjectAltName=IP:127.0.0.1 -keyout key -out cert"""
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    key, cert = ((tmp_path / name).read_bytes() for name in ("key", "cert"))
    config = tmp_path / "ssl.config"
    text = f"server_key: {key.decode()!r} server_cert: {cert.decode()!r} client_verify: true"
    deploy("times2", 1)

    config.write_text(text)
    start(f"--ssl_config_file={config}", waits=False).await_log("custom_ca must hold")

    config.write_text(f"{text} custom_ca: {cert.decode()!r}")
    server = start(f"--ssl_config_file={config}")
    assert "REST is open, in plain text" in server.log()
    with server.new_channel(grpc.ssl_channel_credentials(cert, key, cert)) as channel:
        assert grpc_predict(channel, [1], floats=[1])["y"].floats == [2]
    for credentials in (None, grpc.ssl_channel_credentials(cert)):
        with server.new_channel(credentials) as channel:
            fails(StatusCode.UNAVAILABLE, "", grpc_predict, channel, [1])


def test_a_unix_socket_and_packed_replies(deploy, start, grpc_predict, tmp_path_factory):
    deploy("times2", 1)
    path = tmp_path_factory.mktemp("s") / "s"
    start("--port=0", f"--grpc_socket_path={path}", "--enable_serialization_as_tensor_content")
    with grpc.insecure_channel(f"unix:{path}") as channel:
        assert grpc_predict(channel, [1], floats=[1])["y"].content == struct.pack("f", 2)
