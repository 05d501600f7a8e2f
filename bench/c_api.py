"""Just enough of the TensorFlow C API, through ctypes, to build graphs and to time their runs."""

from __future__ import annotations

import ctypes as c
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

FLOAT32, INT32, INT64 = 1, 3, 9
DTYPES = {"float32": FLOAT32, "int32": INT32, "int64": INT64}


class Output(c.Structure):
    _fields_ = (("operation", c.c_void_p), ("index", c.c_int))


@dataclass
class Type:
    code: int


@dataclass
class Shape:
    dims: Sequence[int]


Attr = Type | Shape | str | list[int] | NDArray[Any]


def array(kind: Any, values: Sequence[Any]) -> Any:
    return (kind * len(values))(*values)


class Graph:
    """A graph with its session."""

    def __init__(self, library: c.CDLL) -> None:
        self.lib = library
        self.status = self.new("TF_NewStatus")
        self.graph = self.new("TF_NewGraph")
        self.session = self.new(
            "TF_NewSession", self.graph, self.new("TF_NewSessionOptions"), self.status
        )
        self.check()
        self.count = 0

    def close(self) -> None:
        self.lib.TF_DeleteSession(self.session, self.status)
        self.lib.TF_DeleteGraph(self.graph)

    def new(self, function: str, *arguments: Any) -> c.c_void_p:
        call = getattr(self.lib, function)
        call.restype = c.c_void_p
        return c.c_void_p(call(*arguments))

    def check(self) -> None:
        if self.lib.TF_GetCode(self.status) != 0:
            raise RuntimeError(c.string_at(self.new("TF_Message", self.status)).decode())

    def tensor(self, value: NDArray[Any]) -> c.c_void_p:
        dims = array(c.c_int64, value.shape)
        dtype = DTYPES[value.dtype.name]
        tensor = self.new("TF_AllocateTensor", dtype, dims, value.ndim, c.c_size_t(value.nbytes))
        c.memmove(self.new("TF_TensorData", tensor), value.tobytes(), value.nbytes)
        return tensor

    def add(self, op: str, *inputs: Output, **attrs: Attr) -> Output:
        self.count += 1
        node = self.new("TF_NewOperation", self.graph, op.encode(), b"node%d" % self.count)
        for source in inputs:
            self.lib.TF_AddInput(node, source)
        for key, value in attrs.items():
            name = key.encode()
            if isinstance(value, Type):
                self.lib.TF_SetAttrType(node, name, value.code)
            elif isinstance(value, Shape):
                self.lib.TF_SetAttrShape(node, name, array(c.c_int64, value.dims), len(value.dims))
            elif isinstance(value, str):
                self.lib.TF_SetAttrString(node, name, value.encode(), c.c_size_t(len(value)))
            elif isinstance(value, list):
                self.lib.TF_SetAttrIntList(node, name, array(c.c_int64, value), len(value))
            else:
                self.lib.TF_SetAttrTensor(node, name, self.tensor(value), self.status)
        operation = self.new("TF_FinishOperation", node, self.status)
        self.check()
        return Output(operation, 0)

    def constant(self, value: ArrayLike, dtype: str = "float32") -> Output:
        return self.add("Const", value=np.array(value, dtype), dtype=Type(DTYPES[dtype]))

    def variable(self, dims: Sequence[int], scale: float = 1) -> tuple[Output, Output]:
        """Returns the handle and the value of a new variable of numbers in [0, scale)."""
        handle = self.add("VarHandleOp", dtype=Type(FLOAT32), shape=Shape(dims))
        start = self.add("RandomUniform", self.constant(dims, "int32"), dtype=Type(FLOAT32))
        start = self.add("Mul", start, self.constant(scale))
        self.runner(targets=[self.add("AssignVariableOp", handle, start)])()
        return handle, self.add("ReadVariableOp", handle, dtype=Type(FLOAT32))

    def gradients(self, loss: Output, values: Sequence[Output]) -> list[Output]:
        results = (Output * len(values))()
        xs = array(Output, values)
        self.lib.TF_AddGradients(
            self.graph, c.byref(loss), 1, xs, len(values), None, self.status, results
        )
        self.check()
        return list(results)

    def runner(
        self,
        feeds: Sequence[tuple[Output, NDArray[Any]]] = (),
        fetches: Sequence[Output] = (),
        targets: Sequence[Output] = (),
    ) -> Callable[[], None]:
        """Returns a function that runs the session once, and drops what it fetched."""
        results = (c.c_void_p * len(fetches))()
        arguments = (
            self.session, None,
            array(Output, [output for output, _ in feeds]),
            array(c.c_void_p, [self.tensor(value) for _, value in feeds]), len(feeds),
            array(Output, fetches), results, len(fetches),
            array(c.c_void_p, [target.operation for target in targets]), len(targets),
            None, self.status,
        )  # fmt: skip

        def run() -> None:
            self.lib.TF_SessionRun(*arguments)
            self.check()
            for result in results:
                self.lib.TF_DeleteTensor(c.c_void_p(result))

        return run
