import contextlib
import shutil
import subprocess
from types import SimpleNamespace

import models
import pytest
from google.protobuf import descriptor_pb2, message_factory
from harness import PATIENCE, ROOT, Server


@pytest.fixture(scope="session")
def exports(tmp_path_factory):
    """Has SavedModels: `kinds`, `spin`, and `times1` to `times3`."""
    folder = tmp_path_factory.mktemp("exports")
    models.write_kinds(folder / "kinds")
    models.write_spin(folder / "spin")
    for factor in (1, 2, 3):
        models.write_times(folder / f"times{factor}", factor)
    return folder


@pytest.fixture
def deploy(exports, tmp_path):
    """Copies an export in as a version, and gives its folder."""
    return lambda export, version, model="m": shutil.copytree(
        exports / export, tmp_path / model / str(version)
    )


@pytest.fixture
def start(tmp_path):
    """Starts a server on the model `m` of `deploy`."""
    with contextlib.ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(
            Server(tmp_path, f"--model_base_path={tmp_path}/m", *flags, **options)
        )


@pytest.fixture(scope="session")
def server(exports, tmp_path_factory):
    """For the tests that change nothing: `kinds` as version 7 of `m`."""
    folder = tmp_path_factory.mktemp("shared")
    shutil.copytree(exports / "kinds", folder / "m/007")
    with Server(folder, f"--model_base_path={folder}/m") as server:
        yield server


@pytest.fixture(scope="session")
def wire(tmp_path_factory):
    """The server's own messages. tests/tensorflow holds them against the real client's."""
    file = tmp_path_factory.mktemp("wire") / "descriptors"
    command = ["protoc", "--include_imports", f"-o{file}", "opdock_serving_admin.proto"]
    subprocess.run(command, cwd=ROOT / "frontends/serve/rpc", check=True)
    files = descriptor_pb2.FileDescriptorSet.FromString(file.read_bytes()).file
    messages = message_factory.GetMessages(files)
    return SimpleNamespace(**{name.rpartition(".")[2]: it for name, it in messages.items()})


@pytest.fixture(scope="session")
def rpc(wire):
    """Calls a method with the fields of its request."""
    methods = {
        "Predict": ("Prediction", wire.PredictRequest, wire.PredictReply),
        "Classify": ("Prediction", wire.ExamplesRequest, wire.ClassifyReply),
        "Regress": ("Prediction", wire.ExamplesRequest, wire.RegressReply),
        "MultiInference": ("Prediction", wire.MultiInferenceRequest, wire.MultiInferenceReply),
        "GetModelMetadata": ("Prediction", wire.MetadataRequest, wire.MetadataReply),
        "GetModelStatus": ("Model", wire.MetadataRequest, wire.StatusReply),
        "HandleReloadConfigRequest": ("Model", wire.ReloadRequest, wire.StatusReply),
    }

    def call(channel, method, timeout=PATIENCE, **fields):
        service, request, reply = methods[method]
        stub = channel.unary_unary(f"/tensorflow.serving.{service}Service/{method}")
        return reply.FromString(stub(request(**fields).SerializeToString(), timeout=timeout))

    return call


@pytest.fixture(scope="session")
def grpc_predict(rpc):
    """Feeds `x` with a tensor's fields, and gives the reply's outputs by their keys."""

    def call(channel, dims, signature="", dtype=1, timeout=PATIENCE, **elements):
        x = {"dtype": dtype, "shape": {"dim": [{"size": size} for size in dims]}, **elements}
        model = {"name": b"m", "signature_name": signature.encode()}
        reply = rpc(channel, "Predict", timeout, model=model, inputs=[{"key": b"x", "value": x}])
        return {it.key.decode(): it.value for it in reply.outputs}

    return call
