"""Calls `opdock serve` with the package tensorflow-serving-api, on a model that TensorFlow wrote.

test_tensorflow.py runs this in the interpreter that has both. Its argument is an empty folder.
"""

import sys
from pathlib import Path

import grpc
import numpy as np
import tensorflow as tf
from google.protobuf import json_format, text_format
from tensorflow.python.saved_model.loader_impl import parse_saved_model
from tensorflow_serving.apis import (
    classification_pb2,
    get_model_metadata_pb2,
    get_model_status_pb2,
    inference_pb2,
    model_management_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_log_pb2,
    prediction_service_pb2_grpc,
    regression_pb2,
)

sys.path.append(str(Path(__file__).parents[1] / "serve"))
from harness import Server

NUMBERS = """float16 bfloat16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64
    complex64 complex128 bool"""
DTYPES = [tf.as_dtype(name) for name in [*NUMBERS.split(), "string"]]


def write_model(folder):
    module = tf.Module()
    module.half, module.calls = tf.Variable(0.5), tf.Variable(0)

    def traced(function, dtype, name="x", shape=(None,)):
        return tf.function(function).get_concrete_function(tf.TensorSpec(shape, dtype, name))

    def score(inputs):
        spec = {
            "x": tf.io.FixedLenFeature([1], tf.float32),
            "b": tf.io.FixedLenFeature([1], tf.float32),
        }
        features = tf.io.parse_example(inputs, spec)
        return features["x"] * module.half + features["b"]

    def classify(inputs):
        scores = score(inputs)
        return {"scores": scores, "classes": tf.strings.as_string(scores, precision=1)}

    @tf.nondifferentiable_batch_function(1, 8, 1000, allowed_batch_sizes=[4, 8])
    def batched(x):
        return x * module.half + 2

    signatures = {it.name: traced(lambda x: {"y": x}, it, shape=None) for it in DTYPES} | {
        "serving_default": traced(lambda x: {"y": batched(x), "z": -x}, tf.float32),
        "regress": traced(lambda inputs: {"outputs": score(inputs)}, tf.string, "inputs"),
        "classify": traced(classify, tf.string, "inputs"),
        "count": traced(lambda x: {"y": x + module.calls.assign_add(1)}, tf.int32),
    }
    tf.saved_model.save(module, folder, signatures)
    (folder / "assets.extra").mkdir()
    with tf.io.TFRecordWriter(str(folder / "assets.extra/tf_serving_warmup_requests")) as writer:
        log = prediction_log_pb2.PredictionLog(predict_log={"request": request_for([0], "count")})
        writer.write(log.SerializeToString())


def request_for(x, signature="", **spec):
    spec = {"name": "m", "signature_name": signature, **spec}
    return predict_pb2.PredictRequest(model_spec=spec, inputs={"x": tf.make_tensor_proto(x)})


def check_predict(stub):
    request = request_for([1.0, 2.0, 5.0])
    request.output_filter.append("y")
    reply = stub.Predict(request)
    assert {key: it.float_val for key, it in reply.outputs.items()} == {"y": [2.5, 3, 4.5]}
    assert (reply.model_spec.version.value, reply.model_spec.signature_name) == (
        1,
        "serving_default",
    )
    assert stub.Predict(request_for([0], "count")).outputs["y"].int_val == [2]  # after the warm-up

    for dtype in DTYPES:
        values = np.array([[-3, 0, 100]] * 2).astype(dtype.as_numpy_dtype)
        if dtype == tf.string:
            values = np.array([[b"", b"a", b"\xff"]] * 2, object)
        for x in (values, values[0, 0:1].reshape(()), values[:0]):
            y = stub.Predict(request_for(x, dtype.name)).outputs["y"]
            np.testing.assert_array_equal(tf.make_ndarray(y), x, strict=True)


def check_examples(stub):
    def example(**features):
        feature = {
            key: tf.train.Feature(float_list={"value": [it]}) for key, it in features.items()
        }
        return tf.train.Example(features={"feature": feature})

    def spec(signature):
        return {"name": "m", "signature_name": signature}

    plain = {"example_list": {"examples": [example(x=1, b=2), example(x=4, b=2)]}}
    shared = {"example_list_with_context": {"examples": [example(x=4)], "context": example(b=3)}}
    values = stub.Regress(regression_pb2.RegressionRequest(model_spec=spec("regress"), input=plain))
    assert [it.value for it in values.result.regressions] == [2.5, 4]
    request = classification_pb2.ClassificationRequest(model_spec=spec("classify"), input=shared)
    ((only,),) = (it.classes for it in stub.Classify(request).result.classifications)
    assert (only.label, only.score) == ("5.0", 5)

    tasks = [
        {"model_spec": spec(it), "method_name": f"tensorflow/serving/{it}"}
        for it in ("regress", "classify")
    ]
    reply = stub.MultiInference(inference_pb2.MultiInferenceRequest(tasks=tasks, input=plain))
    assert reply.results[0].regression_result == values.result
    assert reply.results[1].classification_result.classifications[1].classes[0].label == "4.0"


def check_metadata(stub, server, folder):
    request = get_model_metadata_pb2.GetModelMetadataRequest(
        model_spec={"name": "m"}, metadata_field=["signature_def"]
    )
    over_grpc = get_model_metadata_pb2.SignatureDefMap()
    assert stub.GetModelMetadata(request).metadata["signature_def"].Unpack(over_grpc)
    assert over_grpc.signature_def == parse_saved_model(folder).meta_graphs[0].signature_def
    over_rest = server.get("m/metadata")[1]["metadata"]["signature_def"]
    assert json_format.ParseDict(over_rest, type(over_grpc)()) == over_grpc


def check_reload(stub, models, base_path):
    text = f"""config {{ model_config_list {{ config {{
        name: "m" base_path: "{base_path}" model_platform: "tensorflow"
        model_version_policy {{ specific {{ versions: 1 }} }}
        version_labels {{ key: "stable" value: 1 }} }} }} }}"""
    request = text_format.Parse(text, model_management_pb2.ReloadConfigRequest())
    assert models.HandleReloadConfigRequest(request).status.error_code == 0
    assert stub.Predict(request_for([2.0], version_label="stable")).outputs["y"].float_val == [3]

    request = get_model_status_pb2.GetModelStatusRequest(model_spec={"name": "m"})
    (status,) = models.GetModelStatus(request).model_version_status
    assert (status.version, status.state) == (1, status.AVAILABLE)
    try:
        stub.Predict(request_for([2.0], version={"value": 2}))
        raise AssertionError("there is no version 2")
    except grpc.RpcError as error:
        assert error.code() == grpc.StatusCode.NOT_FOUND


def main(folder):
    write_model(folder / "m/1")
    for flags in ([], ["--enable_batching"]):
        flags += [f"--model_base_path={folder}/m", "--allow_config_reload"]
        with Server(folder, *flags) as server:
            stub = prediction_service_pb2_grpc.PredictionServiceStub(server.channel)
            check_predict(stub)
            check_examples(stub)
            check_metadata(stub, server, folder / "m/1")
            check_reload(
                stub, model_service_pb2_grpc.ModelServiceStub(server.channel), folder / "m"
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
