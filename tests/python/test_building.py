import ast
import inspect
from pathlib import Path

import numpy as np
import pytest

import opdock
from opdock import DType, _core, errors, ops


def run(scope, fetches):
    return [result.tolist() for result in opdock.Session(scope.graph).run(list(fetches))]


def test_every_standard_op_has_a_builder(runtime):
    defined = {op.name for op in runtime.ops() if op.plugin == "std-ops"}
    assert {name for name, it in vars(ops).items() if inspect.isfunction(it)} - {
        "_build"
    } == defined


def test_the_stub_names_what_the_module_has():
    def public(names):
        return {name for name in names if not name.startswith("_")}

    def declared(node):
        assigned = [it.targets[0].id for it in node.body if isinstance(it, ast.Assign)]
        return public(assigned + [it.name for it in node.body if hasattr(it, "name")])

    stub = ast.parse(Path(opdock.__file__).with_name("_core.pyi").read_text())
    assert declared(stub) == public(vars(_core))
    for node in stub.body:
        if isinstance(node, ast.ClassDef) and public([node.name]):
            cls = getattr(_core, node.name)
            assert declared(node) == public(getattr(cls, "__members__", vars(cls))), node.name


def test_literals_take_the_dtype_that_the_op_calls_for(scope):
    x = ops.Placeholder(scope, np.float64, shape=[None, 2])
    assert (x.dtype, x.shape) == (DType.float64, (None, 2))
    assert ops.Mul(scope, 2, x).dtype == DType.float64
    assert ops.Mul(scope, 2, 0.5).dtype == DType.float32
    assert ops.Mul(scope, 2, 3).dtype == DType.int32
    assert ops.Mul(scope, 2, 1 << 40).dtype == DType.int64
    assert ops.Mul(scope, 2, np.float16(3)).dtype == DType.float16
    with pytest.raises(TypeError, match="input 'x' of Mul"):
        ops.Mul(scope, 0.5, np.int32(1))
    with pytest.raises(errors.InvalidArgumentError, match="Mul"):
        ops.Mul(scope, np.float32(1), x)


def test_lists_and_several_results(scope):
    parts = ops.Split(scope, 0, [1, 2, 2, 1], 2)
    unique = ops.Unique(scope, ops.ConcatV2(scope, [*parts, [7]], 0), out_idx="int64")
    packed = ops.Reshape(scope, unique.y, [ops.Size(scope, unique.y), -1])
    assert run(scope, [parts[1], unique.idx, packed]) == [[2, 1], [0, 1, 1, 0, 2], [[1], [2], [7]]]
    assert unique.idx.dtype == DType.int64


def test_scopes_and_attributes(scope):
    first = ops.NoOp(scope)
    inner = scope.within("a").named("b").after([first])
    node = ops.AvgPool(
        inner, np.ones((1, 2, 2, 1), "f"), [1, 2, 2, 1], (1, 1, 1, 1), "VALID"
    ).operation
    assert (node.name, node.op, node.control_inputs) == ("a/b", "AvgPool", [first])
    assert node.attrs["ksize"] == [1, 2, 2, 1]
    assert node.attrs["data_format"] == "NHWC"
    assert {scope.graph.operation("a/b"), scope.graph.output("a/b:0").operation} == {node}
    with pytest.raises(TypeError, match="attribute 'alpha': expected a float, not str"):
        ops.LeakyRelu(scope, 1.0, alpha="big")
    with pytest.raises(TypeError, match="got 0 inputs"):
        opdock.build(scope, "Neg")
    with pytest.raises(LookupError, match="Nonesuch"):
        opdock.build(scope, "Nonesuch")


def test_gradients(scope):
    x, z = opdock.constant(scope, [1.0, 3.0]), opdock.constant(scope, 2.0)
    y = ops.Mul(scope, ops.Square(scope, x), ops.StopGradient(scope, z))
    dx, dz = scope.graph.gradients([y], [x, z])
    assert run(scope, [dx]) == [[4, 12]]
    assert dz is None


def test_functions_branches_and_loops(scope):
    def square(inner, x):
        return [ops.Square(inner, x[0])]

    called = opdock.call(scope, opdock.define_function(scope, "f", ["float32"], square), [3.0])
    chosen = opdock.if_then_else(scope, False, [3], square, lambda s, x: [ops.Neg(s, x[0])])
    looped = opdock.while_loop(scope, [2], lambda s, x: ops.Less(s, x[0], 100), square)
    assert run(scope, called + chosen + looped) == [9, -3, 256]
    with pytest.raises(ZeroDivisionError):
        opdock.define_function(scope, "g", [], lambda s, x: 1 / 0)


@pytest.mark.parametrize("export", [opdock.Graph.to_bytes, opdock.Graph.to_text])
def test_export_and_import(scope, runtime, export):
    ops.Neg(scope.named("y"), ops.Placeholder(scope.named("x"), "int32"))
    other = opdock.Scope(runtime)
    other.graph.import_graph_def(
        export(scope.graph), prefix="p", input_map={"x:0": opdock.constant(other, 4)}
    )
    assert run(other, ["p/y"]) == [-4]


def test_nodes_of_another_graph_are_refused(scope, runtime):
    foreign = opdock.constant(opdock.Scope(runtime), 1)
    with pytest.raises(ValueError, match="another graph"):
        ops.Neg(scope, foreign)
    with pytest.raises(ValueError, match="another graph"):
        run(scope, [foreign])
