import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opdock
from opdock import errors, ops

SAVED_MODEL = """meta_graphs {
  graph_def { %s }
  meta_info_def { tags: "serve" }
  signature_def { key: "serving_default" value {
    inputs { key: "x" value { name: "x:0" } } outputs { key: "y" value { name: "y:0" } } } }
  signature_def { key: "set" value {
    inputs { key: "w" value { name: "x:0" } } outputs { key: "done" value { name: "set" } } } }
}"""


@pytest.fixture
def model(scope, runtime, tmp_path):
    """y = w * x, with w = [3, 4]."""
    x = ops.Placeholder(scope.named("x"), "float32")
    w = opdock.train.Variables().add(scope, "w", [0.0, 0.0])
    ops.Mul(scope.named("y"), w, x)
    ops.AssignVariableOp(scope.named("set"), w.handle, x)
    (tmp_path / "saved_model.pbtxt").write_text(SAVED_MODEL % scope.graph.to_text())
    opdock.save_checkpoint(tmp_path / "trained", {"w": [3.0, 4.0]})
    return opdock.load(tmp_path, runtime, checkpoint=tmp_path / "trained")


@pytest.fixture
def endless(scope):
    """A loop that never ends."""
    return opdock.while_loop(
        scope, [1], lambda s, x: ops.NotEqual(s, x[0], 0), lambda s, x: [ops.Neg(s, x[0])]
    )[0]


def test_a_model_is_called_by_its_signatures(model):
    assert model.tags == ["serve"]
    assert model(2)["y"].tolist() == [6, 8]
    assert model(x=np.ones(2, np.float32))["y"].tolist() == [3, 4]
    assert model.signatures["set"](w=[1, 2]) == {}
    serve = model.signatures["serving_default"]
    assert serve.run({"x": 2}, timeout=60)["y"].tolist() == [2, 4]
    assert model.session.run(serve.outputs["y"], {"x": 1}).tolist() == [1, 2]


def test_a_model_saves_and_restores(model, tmp_path):
    model.save(tmp_path / "before")
    model.signatures["set"]([0, 0])
    model.restore(tmp_path / "before")
    assert model(1)["y"].tolist() == [3, 4]
    assert [variable.name for variable in model.variables()] == ["w"]


def test_bad_calls_say_what_is_wrong(model, tmp_path):
    with pytest.raises(ValueError, match="no input 'z'; its inputs are x"):
        model(z=1)
    with pytest.raises(ValueError, match="'x' is missing"):
        model()
    with pytest.raises(TypeError, match="by name"):
        model(1, 2)
    with pytest.raises(TypeError, match="value for 'x'"):
        model("text")
    with pytest.raises(errors.InvalidArgumentError, match="'y'") as caught:
        model([1, 2, 3])
    assert caught.value.code == "INVALID_ARGUMENT"
    with pytest.raises(errors.NotFoundError, match="absent"):
        opdock.load(tmp_path / "absent")


def test_threads_share_a_model(model):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: model(x)["y"][0], range(500)))
    assert results == [3 * x for x in range(500)]


def test_a_timeout_ends_a_run(scope, endless):
    with pytest.raises(TimeoutError):
        opdock.Session(scope.graph).run(endless, timeout=0.01)
    with pytest.raises(ValueError, match="positive"):
        opdock.Session(scope.graph).run(endless, timeout=0)


def test_python_goes_on_during_a_run_and_can_close_its_session(scope, endless):
    session = opdock.Session(scope.graph, timeout=60)
    threading.Timer(0.2, session.close).start()
    with pytest.raises(errors.CancelledError):
        session.run(endless)


def test_ctrl_c_ends_a_run_and_the_session_lives_on(scope, endless):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    session = opdock.Session(scope.graph, timeout=20)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    watchdog = threading.Timer(10, session.close)  # after which the last run would fail
    watchdog.start()
    with pytest.raises(KeyboardInterrupt):
        session.run(endless)
    watchdog.cancel()
    signal.signal(signal.SIGINT, previous)
    assert session.run(ops.Neg(scope, 1)) == -1


def test_a_program_that_handles_ctrl_c_keeps_its_run(scope, endless):
    seen = []
    previous = signal.signal(signal.SIGINT, lambda *_: seen.append(True))
    timer = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    with pytest.raises(TimeoutError):
        opdock.Session(scope.graph).run(endless, timeout=0.3)
    timer.join()
    signal.signal(signal.SIGINT, previous)
    assert seen == [True]


def test_traces_and_placements(model, tmp_path):
    trace = opdock.Trace()
    model.signatures["serving_default"].run({"x": 1}, trace=trace)
    assert ("y", "cpu-portable") in [(span.name, span.plugin) for span in trace.spans]
    assert "Mul" in str(trace)
    trace.write(tmp_path / "trace.json")
    assert "Mul" in str(json.loads((tmp_path / "trace.json").read_text()))
    assert {it.node: it.plugin for it in model.session.explain(["y"], ["x"])}["y"] == "cpu-portable"


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=120)


def test_the_package_carries_the_program(model, tmp_path):
    assert "serving_default" in python("-m", "opdock", "show", tmp_path).stdout
    assert python("-m", "opdock", "show", tmp_path / "absent").returncode == 1


def test_importing_loads_neither_numpy_nor_the_builders():
    assert (
        python("-c", "import opdock, sys; print({'numpy', 'opdock.ops'} & {*sys.modules})").stdout
        == "set()\n"
    )


def test_python_exits_while_daemon_threads_run():
    program = """
import opdock, threading, time
scope = opdock.Scope(opdock.Config())
x = opdock.ops.Placeholder(scope, "float32")
session = opdock.Session(scope.graph)
session.run(x, {x: 1})
def serve():
    while True:
        session.run(x, {x: 1})
for _ in range(3):
    threading.Thread(target=serve, daemon=True).start()
time.sleep(0.1)
"""
    result = python("-c", program)
    assert (result.returncode, result.stderr) == (0, "")
