import array
import contextlib
import gc
import weakref

import numpy as np
import pytest

import opdock
from opdock import DType, ops


def echo(scope, value, dtype):
    x = ops.Placeholder(scope, dtype)
    return opdock.Session(scope.graph).run(ops.Identity(scope, x), {x: value})


class OnlyDLPack:
    def __init__(self, held):
        self.__dlpack__ = held.__dlpack__
        self.__dlpack_device__ = held.__dlpack_device__


@pytest.mark.parametrize("dtype", "?bBhHiIlLefdFD")
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3), (1,) * 9])
def test_dtypes_and_shapes_survive(scope, dtype, shape):
    value = (np.arange(np.prod(shape, dtype=int)) + 1).astype(dtype).reshape(shape)
    np.testing.assert_array_equal(echo(scope, value, np.dtype(dtype)), value, strict=True)


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        (np.arange(6.0).reshape(2, 3).T, "float64", [[0, 3], [1, 4], [2, 5]]),
        (np.arange(3.0)[::-1], "float64", [2, 1, 0]),
        (np.broadcast_to(np.float32(7), 3), "float32", [7, 7, 7]),
        (np.array([1, 2], ">i4"), "int32", [1, 2]),
        (np.frombuffer(b"\0\1\0\0\0", "<i4", offset=1), "int32", [1]),
        (np.array([0.5]), "float32", [0.5]),
        (OnlyDLPack(np.array([0.5])), "float32", [0.5]),
        ([[1, 255]], "uint8", [[1, 255]]),
        ([], "int32", []),
        (np.float32(3), "float32", 3),
        ([1.0, 1.001], "bfloat16", [1, 1]),
        ([17.0, -0.3], "float8_e4m3fn", [16, -0.3125]),
        ([-8, 7], "int4", [-8, 7]),
        ([-3], "qint8", [-3]),
        ([["é", b"a\0"]], "string", [["é".encode(), b"a\0"]]),
        (np.array(["ab", "c"]), "string", [b"ab", b"c"]),
        (b"\xff\0", "string", b"\xff\0"),
    ],
)
def test_other_values_are_converted(scope, value, dtype, expected):
    assert echo(scope, value, dtype).tolist() == expected


@pytest.mark.parametrize(
    ("value", "dtype", "error"),
    [
        ([0.5], "int32", TypeError),
        ([256], "uint8", OverflowError),
        ([8], "int4", OverflowError),
        ([1j], "float32", TypeError),
        ("1", "float32", TypeError),
        (None, "float32", TypeError),
        ([1], "string", TypeError),
        ([[1], [1, 2]], "int32", ValueError),
        (1, DType.resource, NotImplementedError),
    ],
)
def test_values_that_would_change_are_refused(scope, value, dtype, error):
    with pytest.raises(error):
        echo(scope, value, dtype)


@pytest.mark.parametrize(
    "wrap", [np.asarray, memoryview, OnlyDLPack, lambda a: array.array("f", a.tobytes())]
)
def test_a_feed_is_not_copied(wrap):
    scope = opdock.Scope(opdock.Config(memory_limit=1 << 20))
    x = ops.Placeholder(scope, "float32")
    session = opdock.Session(scope.graph)
    ones = np.ones(1 << 20, np.float32)
    assert session.run(ops.Sum(scope, x, 0), {x: wrap(ones)}) == ones.size
    with pytest.raises(MemoryError):  # so the limit does leave no room for a copy
        session.run(ops.Neg(scope, x), {x: wrap(ones)})


def test_a_result_is_not_copied():
    scope = opdock.Scope(opdock.Config(memory_limit=6 << 20))
    x = ops.Placeholder(scope, "float32")
    negated = ops.Neg(scope, x)
    session = opdock.Session(scope.graph)
    feeds = {x: np.ones(1 << 20, np.float32)}
    result = session.run(negated, feeds)
    with pytest.raises(MemoryError):  # the array still holds the runtime's own 4 MiB
        session.run(negated, feeds)
    del result
    assert session.run(negated, feeds)[-1] == -1


def test_writing_to_arrays_changes_nothing_else(scope):
    source = np.ones(3, np.float32)
    constant = opdock.constant(scope, source)
    variable = opdock.train.Variables().add(scope, "v", np.zeros(3, np.float32))
    x = ops.Placeholder(scope, "float32")
    session = opdock.Session(scope.graph)
    session.run([], {x: source}, [ops.AssignVariableOp(scope, variable.handle, x)])
    for result in session.run([constant, variable, x], {x: source}):
        result += 1
    assert source.tolist() == [1, 1, 1]
    source += 5
    assert [a.tolist() for a in session.run([constant, variable])] == [[1, 1, 1]] * 2


@pytest.mark.parametrize("shape", [[2], [3], "no shape"])
def test_a_feed_is_let_go_whether_or_not_the_run_fails(scope, shape):
    x, dims = ops.Placeholder(scope, "float64"), ops.Placeholder(scope, "int32")
    y = ops.Reshape(scope, x, dims)
    session = opdock.Session(scope.graph)
    value = np.ones(2)
    watch = weakref.ref(value)
    with contextlib.nullcontext() if shape == [2] else pytest.raises((ValueError, TypeError)):
        session.run(y, {x: value, dims: shape})
    del value
    assert watch() is None


def test_results_and_nodes_outlive_their_owners():
    scope = opdock.Scope(opdock.Config())
    y = ops.Neg(scope, [1, 2])
    result = opdock.Session(scope.graph).run(y)
    del scope
    gc.collect()
    assert y.operation.inputs[0].operation.attrs["value"].tolist() == [1, 2]
    del y
    assert result.tolist() == [-1, -2]
