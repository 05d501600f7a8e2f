"""The models that the server's tests serve."""

import numpy as np

import opdock
from opdock import ops, train

DTYPES = """float32 float64 float16 int8 int32 int64 uint8 uint64 bool string complex64"""


def export(scope, variables, folder, signatures):
    with opdock.Session(scope.graph) as session:
        session.run([], {}, variables.initializers())
        session.export(folder, signatures)


def write_times(folder, factor):
    """y = factor * x, with the factor in a variable."""
    scope, variables = opdock.Scope(), train.Variables()
    x = ops.Placeholder(scope, "float32", shape=[None])
    y = x * variables.add(scope, "factor", float(factor))
    export(scope, variables, folder, {"serving_default": ({"x": x}, {"y": y})})


def write_spin(folder):
    """Counts up to x[0], in a loop."""
    scope = opdock.Scope()
    x = ops.Placeholder(scope, "int64", shape=[None])
    count, _ = opdock.while_loop(
        scope,
        [np.int64(0), x[0]],
        lambda _, now: now[0] < now[1],
        lambda _, now: [now[0] + 1, now[1]],
    )
    export(scope, train.Variables(), folder, {"serving_default": ({"x": x}, {"y": count[None]})})


def write_kinds(folder):
    """A signature for each kind of request. The default one gives x / 2 + 2."""
    scope, variables = opdock.Scope(), train.Variables()
    half = variables.add(scope, "half", 0.5)
    x = ops.Placeholder(scope, "float32", shape=[None])
    ids = ops.Placeholder(scope, "int32", shape=[None])
    texts = ops.Placeholder(scope, "string", shape=[None])
    grid = ops.Placeholder(scope, "float32", shape=[None, None])
    signatures = {
        "serving_default": ({"x": x}, {"y": x * half + 2}),
        "pair": ({"x": x, "tag": texts}, {"y": x + 1, "tag_bytes": ops.Identity(scope, texts)}),
        "lookup": ({"x": ids}, {"y": ops.Gather(scope, [10, 11, 12], ids)}),
        "total": ({"x": x}, {"y": ops.Sum(scope, x, 0)}),
        "distinct": ({"x": x}, {"y": ops.Unique(scope, x)[0]}),
        "batch_size": ({"x": ids}, {"y": ids * 0 + ops.Size(scope, ids)}),
        "width": ({"x": grid}, {"y": ops.Sum(scope, ops.OnesLike(scope, grid), 1)}),
        "pairs": ({"x": x}, {"y": x[:, None] * x[None, :]}),
        "one_hot": ({"x": ids}, {"y": ops.OneHot(scope, ids, ops.Max(scope, ids, 0) + 1, 1, 0)}),
        "doubled": ({"x": grid}, {"y": grid * 2}),
        "read": ({"x": texts}, {"y": ops.ReadFile(scope, texts[0])[None]}),
    }
    for dtype in DTYPES.split():
        value = ops.Placeholder(scope, dtype)
        signatures[dtype] = ({"x": value}, {"y": ops.Identity(scope, value)})

    counter = variables.add(scope, "counter", 0)
    step = ops.AssignAddVariableOp(scope, counter.handle, 1)
    count = ops.ReadVariableOp(scope.after([step]), counter.handle)
    signatures["count"] = ({"x": ids}, {"y": ids * 0 + count})

    def scale(inner, arguments):
        return [arguments[0] * ops.ReadVariableOp(inner, arguments[1], dtype="float32")]

    function = opdock.define_function(scope, "scale", ["float32", half.handle.dtype], scale)
    (scaled,) = ops.BatchFunction(scope, [x], [half.handle], function.ref, 1, 8, 0, ["float32"])
    signatures["batch_function"] = ({"x": x}, {"y": scaled})

    # Both give the feature x plus the feature shift, and the second labels that with a feature.
    keys, defaults = ["x", "shift", "label"], [np.float32([]), np.int64([0]), np.array([b""])]
    parsed = ops.ParseExample(scope, texts, np.array([], "S"), [], keys, defaults, [], [[1]] * 3)
    feature, shift, label = parsed.dense_values
    score = feature + ops.Cast(scope, shift, "float32")
    signatures["regress"] = ({"inputs": texts}, {"outputs": score})
    signatures["classify"] = ({"inputs": texts}, {"classes": label, "scores": score})
    export(scope, variables, folder, signatures)
