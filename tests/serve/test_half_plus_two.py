"""The requests of TensorFlow Serving's documentation, on its own models if they are at hand."""

import math

import pytest
from harness import ROOT

MODELS = ROOT.parent / "shared/models"


@pytest.mark.skipif(not MODELS.exists(), reason=f"there is no {MODELS}")
@pytest.mark.parametrize("name", ["half_plus_two", "half_plus_two_tf2"])
@pytest.mark.parametrize("batches", ["false", "true"])
def test_each_kind_of_request(start, tmp_path, name, batches):
    (tmp_path / "m").mkdir()
    (tmp_path / "m/00000123").symlink_to(MODELS / name)
    server = start(f"--enable_batching={batches}")
    assert server.states() == {123: ("AVAILABLE", "OK")}
    signatures = server.get("m/versions/123/metadata")[1]["metadata"]["signature_def"]
    assert signatures["signature_def"]["regress_x_to_y"]["inputs"]["inputs"]["dtype"] == "DT_STRING"

    assert server.predict([1.0, 2.0, 5.0]) == [2.5, 3.0, 4.5]
    assert server.predict([{"x": -math.inf}]) == [-math.inf]
    assert server.post("m:predict", {"inputs": {"x": [1.0]}}) == (200, {"outputs": [2.5]})
    examples = {"examples": [{"x": 1.0}, {"x": 2.0, "image": {"b64": "aW1hZ2U="}}]}
    reply = server.post("m:regress", {"signature_name": "regress_x_to_y", **examples})
    assert reply == (200, {"results": [2.5, 3.0]})
    reply = server.post("m:classify", {"signature_name": "classify_x_to_y", **examples})
    assert reply == (200, {"results": [[["", 2.5]], [["", 3.0]]]})
    shared = {"signature_name": "regress_x_to_y", "context": {"x": 4.0}, "examples": [{}, {}]}
    assert server.post("m:regress", shared) == (200, {"results": [4.0, 4.0]})
