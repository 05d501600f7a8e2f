import gzip
import json
import math
import random

import numpy as np
import pytest


def test_status_and_metadata(server):
    health = {"error_code": "OK", "error_message": ""}
    status = {"model_version_status": [{"version": "7", "state": "AVAILABLE", "status": health}]}
    assert server.get("m") == server.get("%6d/versions/7?unused=1") == (200, status)

    code, reply = server.get("m/metadata")
    assert (code, reply["model_spec"]) == (200, {"name": "m", "signature_name": "", "version": "7"})
    x = reply["metadata"]["signature_def"]["signature_def"]["serving_default"]["inputs"]["x"]
    assert x["dtype"] == "DT_FLOAT"
    assert x["tensor_shape"] == {"dim": [{"size": "-1", "name": ""}], "unknown_rank": False}


def test_a_reply_reads_as_in_the_documentation(server):
    response = server.request("POST", "/v1/models/m:predict", '{"instances": [1.0, 2, 5e0]}')
    assert response.text == '{\n    "predictions": [2.5, 3.0, 4.5]\n}'
    assert response.headers["Content-Type"] == "application/json"


PAIR = {"signature_name": "pair"}
AB = {"b64": "YWI="}


@pytest.mark.parametrize(
    ("request_", "reply"),
    [
        ({"instances": [{"x": 2}, {"x": 4}]}, {"predictions": [3, 4]}),
        ({"inputs": [2, 4], "unknown": [{"a": [1]}, math.nan]}, {"outputs": [3, 4]}),
        ({"inputs": {"x": [[2], [4]], "unknown": 1}}, {"outputs": [[3], [4]]}),
        ({"inputs": 2}, {"outputs": 3}),
        ({"inputs": [[], []]}, {"outputs": [[], []]}),
        (
            {"instances": [{"x": 1, "tag": "ab"}, {"tag": AB, "x": 2}], **PAIR},
            {"predictions": [{"y": 2, "tag_bytes": AB}, {"y": 3, "tag_bytes": AB}]},
        ),
        (
            {**PAIR, "inputs": {"x": [1, 2], "tag": [AB]}},
            {"outputs": {"y": [2, 3], "tag_bytes": [AB]}},
        ),
        ({"signature_name": "string", "instances": [AB, "c"]}, {"predictions": ["ab", "c"]}),
        ({"signature_name": "string", "inputs": AB}, {"outputs": "ab"}),
        ({"signature_name": "batch_function", "instances": [2, 6]}, {"predictions": [1, 3]}),
    ],
)
def test_predict(server, request_, reply):
    assert server.post("m:predict", request_) == (200, reply)


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        ("float32", [math.inf, -math.inf, math.nan, -0.0, 0.1, 1e-45, 3e38]),
        ("float64", [0.1, 5e-324, 1.7976931348623157e308, 1e22]),
        ("float16", [0.5, 65504.0]),
        ("int8", [-128, 127]),
        ("int64", [-(2**63), 2**63 - 1]),
        ("uint64", [0, 2**64 - 1]),
        ("bool", [True, False]),
        ("string", ["", 'a"\\\n\0', "é😀", {"b64": "/wA="}]),
    ],
)
def test_values_come_back_as_they_went(server, dtype, values):
    assert json.dumps(server.predict(values, dtype)) == json.dumps(values)


def test_random_tensors_survive_any_layout(server):
    draw = random.Random(0)
    for _ in range(50):
        shape = [draw.randint(1, 9) for _ in range(draw.randint(1, 4))]
        bits = np.frombuffer(draw.randbytes(4 * math.prod(shape)), np.float32).reshape(shape)
        key, reply_key = draw.choice([("instances", "predictions"), ("inputs", "outputs")])
        members = draw.sample([(key, bits.tolist()), ("signature_name", "float32")], 2)
        text = json.dumps(dict(members), indent=draw.choice([None, 0, "\t"]))
        status, reply = server.post("m:predict", text.encode())
        assert status == 200
        np.testing.assert_array_equal(np.float32(reply[reply_key]), bits, strict=True)


def test_decimals_round_as_doubles_do_also_next_to_a_tie(server):
    draw, texts = random.Random(0), ["0", "-0", "0.0", "16777217", "999999999", "1234567890"]
    for _ in range(2000):
        low = np.float32(draw.uniform(-1, 1) * 10 ** draw.randint(-12, 10))
        tie = (float(low) + float(np.nextafter(low, np.float32(math.inf)))) / 2
        for number in (low, tie, math.nextafter(tie, 0), tie * (1 + 1e-13)):
            texts.append(f"{number:.{draw.randint(0, 30)}f}")
    body = f'{{"signature_name": "float32", "inputs": [0, {", ".join(texts)}]}}'
    outputs = server.post("m:predict", body.encode())[1]["outputs"][1:]
    assert np.float32(outputs).tobytes() == np.float32([float(it) for it in texts]).tobytes()


@pytest.mark.parametrize("number", ["-", "1e", "--1", "+1", "1.5x", "1.2.3", "0x10", "1e999"])
def test_what_is_no_number_is_refused(server, number):
    status, reply = server.post("m:predict", f'{{"inputs": [0, {number}]}}'.encode())
    assert status == 400 and "JSON Parse error" in reply["error"]


@pytest.mark.parametrize(("dtype", "number"), [("float32", -1e39), ("float16", 70000)])
def test_a_number_too_large_for_its_dtype_is_refused(server, dtype, number):
    status, reply = server.post("m:predict", {"signature_name": dtype, "inputs": [0, number]})
    assert status == 400 and "Number is not of expected type" in reply["error"]


def test_an_input_of_the_wrong_shape_is_named(server):
    status, reply = server.post("m:predict", {"signature_name": "width", "inputs": [1, 2]})
    assert status == 400
    assert "Input 'x' has the shape [2], but the signature takes [?,?]" in reply["error"]


def test_a_body_may_come_in_any_wrapping(server):
    def post(body, **headers):
        response = server.request("POST", "/v1/models/m:predict", body, headers)
        return json.loads(response.text)

    text, reply = b'{\r\n"instances": [2]\r\n}\r\n', {"predictions": [3]}
    assert post(b"\xef\xbb\xbf" + text) == reply
    assert post(iter([text[:5], text[5:]])) == reply  # chunked
    assert post(gzip.compress(text), **{"Content-Encoding": "gzip"}) == reply
    assert "cut short" in post(gzip.compress(text)[:-9], **{"Content-Encoding": "gzip"})["error"]
    assert post(rb'{"instances": [2], "\u0073ignature_name": "int8"}') == {"predictions": [2]}


def test_classify_and_regress(server):
    examples = [{"x": 1.0, "label": "cat"}, {"x": [2.5], "label": AB, "other": []}]
    request = {"signature_name": "regress", "examples": examples}
    assert server.post("m/versions/7:regress", request) == (200, {"results": [1, 2.5]})
    request |= {"signature_name": "classify", "context": {"shift": 10}}
    assert server.post("m:classify", request) == (200, {"results": [[["cat", 11]], [["ab", 12.5]]]})


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("half:predict", "{}", 404, "Servable not found for request: Latest(half)"),
        ("m/versions/1:predict", "{}", 404, "Specific(m, 1)"),
        ("m/labels/new:predict", "{}", 400, "Unrecognized servable version label: new"),
        ("m:guess", "{}", 400, "Malformed request: POST /v1/models/m:guess"),
        ("m:predict", "", 400, "The document is empty"),
        ("m:predict", "[1]", 400, "Is not object"),
        ("m:predict", "{}", 400, "Missing 'inputs' or 'instances' key"),
        ("m:predict", "{'instances': [1]}", 400, "JSON Parse error"),
        ("m:predict", '{"instances": [1, 2', 400, "JSON Parse error"),
        ("m:predict", '{"instances": [1, 2,]}', 400, "JSON Parse error"),
        ("m:predict", '{"instances": [1 2]}', 400, "near offset"),
        ("m:predict", '{"inputs": [1]}\n{"inputs": [2]}', 400, "followed by other values"),
        ("m:predict", '{"instances": []}', 400, "No values in 'instances' array"),
        ("m:predict", '{"instances": [1], "inputs": [1]}', 400, "only one of"),
        ("m:predict", '{"instances": ["1"]}', 400, "Type: String is not of expected type: float"),
        ("m:predict", '{"instances": [null]}', 400, "Type: Null"),
        ("m:predict", '{"instances": [[1], [1, 2]]}', 400, "Expecting tensor size: 1 but got: 2"),
        ("m:predict", '{"inputs": [[1], [1, 2]]}', 400, "list at unexpected size: 2 at level: 1"),
        ("m:predict", '{"inputs": [[1], 2]}', 400, "found at incorrect level"),
        ("m:predict", '{"inputs": [1, [2]]}', 400, "list at unexpected level"),
        ("m:predict", '{"inputs": [[], [[]]]}', 400, "list at unexpected level"),
        ("m:predict", '{"inputs": ' + "[" * 5000 + "]" * 5000 + "}", 400, "limit of 100"),
        ("m:predict", '{"inputs": {"z": 1}}', 400, "Missing named input: x"),
        ("m:predict", '{"instances": [{"z": 1}]}', 400, "does not have named input: z"),
        ("m:predict", '{"instances": [{"x": 1, "x": 2}]}', 400, "keys must be equal to: x"),
        ("m:predict", '{"signature_name": "no", "inputs": 1}', 400, '"no" not found in signature'),
        ("m:predict", '{"signature_name": "pair", "instances": [1]}', 400, "is a plain list"),
        ("m:predict", '{"signature_name": "int8", "inputs": 128}', 400, "expected type: int8"),
        ("m:predict", '{"signature_name": "int32", "inputs": 1.5}', 400, "expected type: int32"),
        ("m:predict", '{"signature_name": "string", "inputs": {"b64": "?"}}', 400, "base64"),
        ("m:predict", '{"signature_name": "total", "instances": [1]}', 400, "no shape information"),
        ("m:predict", '{"signature_name": "lookup", "inputs": [3]}', 400, "Gather"),
        ("m:regress", '{"signature_name": "regress", "examples": []}', 400, "is an empty array"),
        ("m:regress", '{"examples": [{"x": [1, 2.0]}]}', 400, "expecting type: int64"),
        ("m:regress", '{"examples": [{"x": 1.0}]}', 400, "No regression inputs"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_requests_are_told_why(server, path, body, status, words):
    code, reply = server.post(path, body.encode())
    assert (code, list(reply)) == (status, ["error"])
    assert words in reply["error"]


def test_a_path_in_a_request_is_only_text(server, tmp_path):
    (tmp_path / "secret").write_text("secret")
    body = {"signature_name": "read", "instances": [str(tmp_path / "secret")]}
    assert server.post("m:predict", body)[0] == 403


def test_names_from_requests_make_no_series_and_no_log_lines(server):
    before = server.metric(":tensorflow:serving:request_count", model_name="", status="NOT_FOUND")
    status, reply = server.get("stranger%22%0a%ff")
    assert (status, reply["error"]) == (404, 'Could not find any versions of model stranger"\n?')
    assert "stranger" not in server.request("GET", "/metrics").text + server.log()
    after = server.metric(":tensorflow:serving:request_count", model_name="", status="NOT_FOUND")
    assert after == before + 1


def test_pipelined_requests_are_answered_in_order(server):
    def request(x, *headers):
        body = json.dumps({"instances": [x] * (1 + x % 3 * 2000)})
        lines = ["POST /v1/models/m:predict HTTP/1.1", f"Content-Length: {len(body)}", *headers]
        return "\r\n".join([*lines, "", body])

    with server.connect() as connection:
        connection.sendall(
            "".join([*map(request, range(9)), request(9, "Connection: close")]).encode()
        )
        replies = connection.makefile().read().split('"predictions": [')[1:]
    assert [float(reply[:3]) for reply in replies] == [x / 2 + 2 for x in range(10)]


def test_a_client_that_expects_continue_gets_it(server):
    with server.connect() as connection:
        head = b"POST /v1/models/m:predict HTTP/1.1\r\nContent-Length: 13\r\nExpect: 100-continue"
        connection.sendall(head + b"\r\n\r\n")
        assert connection.recv(99) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(b'{"inputs": 2}')
        assert b'"outputs": 3.0' in connection.recv(999)
