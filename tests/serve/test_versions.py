import shutil
import struct

import pytest
from harness import ROOT, eventually

AVAILABLE, UNLOADED = ("AVAILABLE", "OK"), ("END", "OK")


def test_versions_come_and_go_with_their_folders(deploy, start):
    (deploy("times1", 1).parent / "tmp-9").mkdir()
    server = start()
    second = deploy("times2", 10)
    eventually(lambda: server.states() == {10: AVAILABLE, 1: UNLOADED})
    assert server.predict([1]) == [2]

    shutil.rmtree(second)
    eventually(lambda: server.states() == {10: UNLOADED, 1: AVAILABLE})
    shutil.rmtree(second.parent)
    server.await_log("cannot read its base path")
    assert server.predict([1]) == [1]


@pytest.mark.parametrize(
    "file", ["saved_model.pb", "variables/variables.index", "variables/variables.data-*"]
)
def test_a_half_copied_version_leaves_the_old_one_serving(deploy, start, tmp_path, file):
    deploy("times1", 1)
    server = start()
    draft = deploy("times2", 2, "draft")
    (cut,) = draft.glob(file)
    whole = cut.read_bytes()
    cut.write_bytes(whole[: len(whole) // 2])
    folder = draft.rename(tmp_path / "m/2")

    eventually(lambda: server.states().get(2) == ("END", "DATA_LOSS"))
    assert server.predict([1]) == start().predict([1]) == [1]  # also after a restart
    (folder / cut.relative_to(draft)).write_bytes(whole)
    eventually(lambda: server.predict([1]) == [2])


def test_a_version_follows_its_own_files(deploy, start, exports):
    folder = deploy("times1", 1)
    server = start()
    shutil.copytree(exports / "times3", folder, dirs_exist_ok=True)
    eventually(lambda: server.predict([1]) == [3])
    assert server.states() == {1: AVAILABLE}


def test_stray_files_do_not_reset_a_version(deploy, start):
    folder = deploy("kinds", 1)
    server = start()
    assert server.predict([0], "count") == [1]
    (folder / "README.md").write_text("ours")
    (folder / "variables/.DS_Store").write_text("")
    (folder.parent / "2").mkdir()  # its failure shows that the folders have been looked at again
    server.await_log("version 2 did not load")
    assert server.predict([0], "count") == [2]


def test_a_version_that_no_plugin_can_run_is_refused(deploy, start, tmp_path):
    deploy("times2", 1)
    server = start()
    text = (ROOT / "examples/tiny-model/saved_model.pbtxt").read_text()
    (tmp_path / "m/2").mkdir()
    (tmp_path / "m/2/saved_model.pbtxt").write_text(text.replace('"Relu"', '"Unheard"'))
    eventually(lambda: server.states().get(2) == ("END", "UNIMPLEMENTED"))
    assert (
        "Unheard"
        in server.get("m/versions/2")[1]["model_version_status"][0]["status"]["error_message"]
    )
    assert server.predict([1]) == [2]


def test_the_ports_open_once_there_is_a_version(deploy, start):
    server = start(waits=False)
    server.await_log("the ports stay closed")
    with pytest.raises(ConnectionRefusedError):
        server.connect()
    deploy("times2", 1)
    server.await_log("serving REST on 127.0.0.1")
    assert "for this machine only" in server.log()
    assert server.predict([1]) == [2]


def test_policies_and_labels_follow_the_config_file(deploy, start, tmp_path):
    file = tmp_path / "models.config"

    def configure(policy, **labels):
        entries = "".join(f'version_labels {{ key: "{k}" value: {v} }}' for k, v in labels.items())
        model = f'name: "m" base_path: "{tmp_path}/m" model_version_policy {{ {policy} }} {entries}'
        file.write_text(f"\ufeff# ours\r\nmodel_config_list {{ config {{ {model} }} }}")

    def served():
        return sorted(version for version, state in server.states().items() if state == AVAILABLE)

    def factor(path):
        return server.predict([1], model=path)[0]

    for version in (1, 2, 3):
        deploy(f"times{version}", version)
    configure("specific { versions: 1 versions: 2 }", stable=1, canary=2)
    server = start(f"--model_config_file={file}", "--model_config_file_poll_wait_seconds=0.05")
    assert [factor(it) for it in ("m", "m/labels/stable", "m/labels/canary")] == [2, 1, 2]

    # A label waits for its version, and keeps the old one loaded, but not as the latest.
    configure("specific { versions: 1 }", canary=4)
    eventually(lambda: factor("m") == 1)
    assert (served(), factor("m/labels/canary")) == ([1, 2], 2)
    configure("latest { num_versions: 2 }", canary=4)
    deploy("times1", 4)
    eventually(lambda: served() == [3, 4])
    assert factor("m/labels/canary") == 1

    file.write_text("model_config_list {\n confg {")
    server.await_log("models.config: line 2")
    assert served() == [3, 4]
    configure("all {}")
    eventually(lambda: served() == [1, 2, 3, 4])


def record_of(data):
    def checksum(part):
        crc = 0xFFFFFFFF
        for byte in part:
            crc ^= byte
            for _ in range(8):
                crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
        crc ^= 0xFFFFFFFF
        return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)

    size = struct.pack("<Q", len(data))
    return size + checksum(size) + data + checksum(data)


def test_warm_up_requests_run_first_and_must_pass(deploy, start, wire, tmp_path):
    def deploy_with_warmup(version, signature):
        x = {"dtype": 3, "shape": {"dim": [{"size": 1}]}, "ints": [99]}
        model = {"name": b"any", "signature_name": signature}
        request = wire.PredictRequest(model=model, inputs=[{"key": b"x", "value": x}])
        record = wire.WarmupRecord(predict={"request": request.SerializeToString()})
        draft = deploy("kinds", version, "draft")
        (draft / "assets.extra").mkdir()
        file = draft / "assets.extra/tf_serving_warmup_requests"
        file.write_bytes(record_of(record.SerializeToString()) * 2)
        draft.rename(tmp_path / f"m/{version}")

    (tmp_path / "m").mkdir()
    deploy_with_warmup(1, b"count")
    server = start("--num_request_iterations_for_warmup=3")
    assert server.predict([0], "count") == [7]
    deploy_with_warmup(2, b"lookup")
    server.await_log("version 2 did not load: warm-up request 1")
    assert server.states() == {2: ("END", "INVALID_ARGUMENT"), 1: AVAILABLE}
