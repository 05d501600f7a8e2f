"""Versions and plugins change while clients call. OPDOCK_SOAK_SECONDS makes a soak of the first."""

import contextlib
import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from harness import BUILD, eventually
from models import export

import opdock
from opdock import ops, train


def tagger(build):
    return BUILD / f"tests/plugins/tagger-{build}.so"


def install(build, path):
    shutil.copy(tagger(build), path.with_suffix(".new"))
    path.with_suffix(".new").rename(path)


def write_model(folder, version):
    """Gives x^2 from the plugin, and the version twice: from 4 MB of weights, and as a constant."""
    scope, variables = opdock.Scope(), train.Variables()
    x = ops.Placeholder(scope, "float32", shape=[None])
    table = variables.add(scope, "table", np.full(2**20, version, np.float32))
    outputs = {
        "square": ops.Square(scope, x),
        "weight": ops.Gather(scope, table.value, ops.Cast(scope, x, "int32")),
        "version": ops.ZerosLike(scope, x) + version,
    }
    export(scope, variables, folder, {"serving_default": ({"x": x}, outputs)})


@contextlib.contextmanager
def traffic(server, grpc_predict):
    """Clients of both protocols check each answer. Gives a list with an item for each request."""
    stop, answered = threading.Event(), []

    def over_rest(x):
        return server.predict([x])[0]

    def over_grpc(x):
        return {k: v.floats[0] for k, v in grpc_predict(server.channel, [1], floats=[x]).items()}

    def keep_calling(call, x):
        latest = 0
        while not stop.wait(0.01):
            reply = call(x)
            assert reply["square"] == x * x
            assert latest <= reply["weight"] == reply["version"]
            latest = reply["version"]
            answered.append(None)

    with ThreadPoolExecutor(4) as pool:
        clients = [
            pool.submit(keep_calling, it, x) for it in (over_rest, over_grpc) for x in (2, 3)
        ]
        try:
            yield answered
        finally:
            stop.set()
        for client in clients:
            client.result()


def test_no_request_fails_or_mixes_while_versions_and_builds_change(start, grpc_predict, tmp_path):
    seconds = float(os.environ.get("OPDOCK_SOAK_SECONDS", "0"))
    rounds = 100 if seconds else 6
    plugin, config = tmp_path / "tagger.so", tmp_path / "config.toml"
    install("ONE", plugin)
    config.write_text('[[plugin]]\nname = "tagger"\npath = "tagger.so"\nwatch = true\n')
    write_model(tmp_path / "m/0", 0)
    server = start(f"--config={config}", "--enable_batching")

    memory, began = [], time.monotonic()
    with traffic(server, grpc_predict) as answered:
        for version in range(1, rounds + 1):
            write_model(tmp_path / f"m/{version}", version)
            install(["ONE", "TWO"][version % 2], plugin)
            eventually(lambda v=version: server.states().get(v - 1) == ("END", "OK"))
            eventually(lambda v=version: server.metric("opdock_swaps_total") == v)
            shutil.rmtree(tmp_path / f"m/{version - 1}")
            time.sleep(max(began + seconds * version / rounds - time.monotonic(), 0))
            memory.append(server.metric("process_resident_memory_bytes") / 2**20)

    print(f"{len(answered)} requests; resident MiB: {[round(it, 1) for it in memory[::5]]}")
    assert server.metric("opdock_swaps_total", outcome="accepted") == rounds
    assert server.metric("opdock_model_loads_total", status="OK") == rounds + 1
    assert server.metric("opdock_memory_bytes") < 3 * 2**22
    if seconds:
        assert max(memory[50:]) < max(memory[:50]) + 4


def test_a_build_is_shadowed_and_then_promoted(start, grpc_predict, tmp_path):
    config = tmp_path / "config.toml"

    def configure(active, shadow=None):
        text = f'watch = true\n[[plugin]]\nname = "tagger"\npath = "{tagger(active)}"\n'
        if shadow:
            text += f'[shadow]\nplugin = "tagger"\npath = "{tagger(shadow)}"\nevery = 1\n'
        config.write_text(text)

    def of_build(metric, build):
        return server.metric(metric, build_id=opdock.build_id_of(tagger(build)))

    configure("ONE")
    write_model(tmp_path / "m/1", 1)
    server = start(f"--config={config}")
    with traffic(server, grpc_predict):
        configure("ONE", shadow="WRONG")
        eventually(lambda: of_build("opdock_shadow_diverged", "WRONG"))
        assert of_build("opdock_shadow_largest_difference", "WRONG") == 1
        configure("WRONG")
        eventually(lambda: server.metric("opdock_swaps_total", outcome="refused"))

        configure("ONE", shadow="TWO")
        eventually(lambda: of_build("opdock_shadow_runs_total", "TWO") >= 3)
        assert of_build("opdock_shadow_diverged", "TWO") == 0
        configure("TWO")
        eventually(lambda: of_build("opdock_plugin_info", "TWO"))
