"""Just enough of the TensorFlow C API, through ctypes, to build graphs and to time their runs."""

from __future__ import annotations

import ctypes as c
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

FLOAT32, INT32, UINT8, STRING, INT64, BOOL, BFLOAT16, FLOAT16 = 1, 3, 4, 7, 9, 10, 14, 19
DTYPES = {
    "float32": FLOAT32, "int32": INT32, "uint8": UINT8, "object": STRING, "int64": INT64,
    "bool": BOOL,
}  # fmt: skip
STRING_BYTES = 24  # sizeof(TF_TString)


class Output(c.Structure):
    _fields_ = (("operation", c.c_void_p), ("index", c.c_int))


@dataclass
class Type:
    code: int
    count: int | None = None  # of a list of this type


@dataclass
class Shape:
    dims: Sequence[int]


class Variable(NamedTuple):
    handle: Output
    value: Output
    dims: Sequence[int]


Array = NDArray[Any]  # strings are an array of objects
Attr = Type | Shape | str | int | float | list[int] | list[float] | list[str] | Array


def array(kind: Any, values: Sequence[Any]) -> Any:
    return (kind * len(values))(*values)


class Graph:
    """A graph with its session."""

    def __init__(self, library: c.CDLL, saved_model: Path | None = None) -> None:
        self.lib = library
        self.status = self.new("TF_NewStatus")
        self.graph = self.new("TF_NewGraph")
        options = self.new("TF_NewSessionOptions")
        if saved_model:
            self.session = self.new(
                "TF_LoadSessionFromSavedModel", options, None, bytes(saved_model),
                array(c.c_char_p, [b"serve"]), 1, self.graph, None, self.status,
            )  # fmt: skip
        else:
            self.session = self.new("TF_NewSession", self.graph, options, self.status)
        self.check()
        self.count = 0
        self.feeds: list[tuple[Output, c.c_void_p]] = []  # of every run
        self.targets: list[Output] = []  # that a workload wants run, beside its result
        self.initializers: list[Output] = []  # that have yet to run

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

    def tensor(self, value: Array) -> c.c_void_p:
        dims, dtype = array(c.c_int64, value.shape), DTYPES[value.dtype.name]
        size = value.size * STRING_BYTES if dtype == STRING else value.nbytes
        tensor = self.new("TF_AllocateTensor", dtype, dims, value.ndim, c.c_size_t(size))
        data = self.new("TF_TensorData", tensor).value or 0
        if dtype != STRING:
            c.memmove(data, value.tobytes(), size)
            return tensor
        for index, text in enumerate(value.flat):
            element = c.c_void_p(data + index * STRING_BYTES)
            self.lib.TF_StringInit(element)
            self.lib.TF_StringCopy(element, text.encode(), c.c_size_t(len(text)))
        return tensor

    def add(self, op: str, *inputs: Output | list[Output], **attrs: Attr) -> Output:
        lib = self.lib
        self.count += 1
        node = self.new("TF_NewOperation", self.graph, op.encode(), b"node%d" % self.count)
        for source in inputs:
            if isinstance(source, list):
                lib.TF_AddInputList(node, array(Output, source), len(source))
            else:
                lib.TF_AddInput(node, source)
        for key, value in attrs.items():
            name = key.encode()
            match value:
                case Type(code, None):
                    lib.TF_SetAttrType(node, name, code)
                case Type(code, int(count)):
                    lib.TF_SetAttrTypeList(node, name, array(c.c_int, [code] * count), count)
                case Shape(dims):
                    lib.TF_SetAttrShape(node, name, array(c.c_int64, dims), len(dims))
                case str():
                    lib.TF_SetAttrString(node, name, value.encode(), c.c_size_t(len(value)))
                case bool():
                    lib.TF_SetAttrBool(node, name, value)
                case int():
                    lib.TF_SetAttrInt(node, name, c.c_int64(value))
                case float():
                    lib.TF_SetAttrFloat(node, name, c.c_float(value))
                case np.ndarray():  # before the lists, whose patterns a newer NumPy's matches
                    lib.TF_SetAttrTensor(node, name, self.tensor(value), self.status)
                case [str(), *_]:
                    texts = [str(text).encode() for text in value]
                    sizes = array(c.c_size_t, [len(text) for text in texts])
                    lib.TF_SetAttrStringList(
                        node, name, array(c.c_char_p, texts), sizes, len(texts)
                    )
                case [float(), *_]:
                    lib.TF_SetAttrFloatList(node, name, array(c.c_float, value), len(value))
                case list():
                    lib.TF_SetAttrIntList(node, name, array(c.c_int64, value), len(value))
        operation = self.new("TF_FinishOperation", node, self.status)
        self.check()
        return Output(operation, 0)

    def find(self, port: str) -> Output:
        node, index = port.split(":")
        return Output(self.new("TF_GraphOperationByName", self.graph, node.encode()), int(index))

    def constant(self, value: ArrayLike, dtype: str = "float32") -> Output:
        return self.add("Const", value=np.array(value, dtype), dtype=Type(DTYPES[dtype]))

    def input(self, value: Array) -> Output:
        """A placeholder that every run feeds with `value`, so that no library can fold it."""
        dtype = Type(DTYPES[value.dtype.name])
        placeholder = self.add("Placeholder", dtype=dtype, shape=Shape(value.shape))
        self.feeds.append((placeholder, self.tensor(value)))
        return placeholder

    def variable(self, dims: Sequence[int], low: float = -1, high: float = 1) -> Variable:
        """It starts with seeded random numbers, which are the same in both libraries."""
        dtype = Type(FLOAT32)
        handle = self.add(
            "VarHandleOp", dtype=dtype, shape=Shape(dims), shared_name=f"{self.count}"
        )
        start = self.add(
            "RandomUniform", self.constant(dims, "int32"), dtype=dtype, seed=self.count
        )
        start = self.add("Mul", start, self.constant(high - low))
        start = self.add("AddV2", start, self.constant(low))
        self.initializers.append(self.add("AssignVariableOp", handle, start))
        return Variable(handle, self.add("ReadVariableOp", handle, dtype=dtype), dims)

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
        fetches: Sequence[Output] = (),
        targets: Sequence[Output] = (),
        look: Callable[[c.c_void_p], object] = id,
    ) -> Callable[[], None]:
        """Returns a function that runs the session once, shows `look` each result and drops it."""
        if initializers := self.initializers:
            self.initializers = []
            self.runner(targets=initializers)()
        results = (c.c_void_p * len(fetches))()
        arguments = (
            self.session, None,
            array(Output, [output for output, _ in self.feeds]),
            array(c.c_void_p, [tensor for _, tensor in self.feeds]), len(self.feeds),
            array(Output, fetches), results, len(fetches),
            array(c.c_void_p, [target.operation for target in targets]), len(targets),
            None, self.status,
        )  # fmt: skip

        def run() -> None:
            self.lib.TF_SessionRun(*arguments)
            self.check()
            for result in map(c.c_void_p, results):
                look(result)
                self.lib.TF_DeleteTensor(result)

        return run

    def fetch(self, output: Output) -> Array:
        """Runs the session for one output of numbers."""
        results: list[Array] = []

        def copy(tensor: c.c_void_p) -> None:
            dtype = next(
                name for name, code in DTYPES.items() if code == self.lib.TF_TensorType(tensor)
            )
            dims = [self.lib.TF_Dim(tensor, axis) for axis in range(self.lib.TF_NumDims(tensor))]
            size = self.new("TF_TensorByteSize", tensor).value or 0
            elements = c.string_at(self.new("TF_TensorData", tensor), size)
            results.append(np.frombuffer(elements, dtype).reshape(dims))

        self.runner([output], look=copy)()
        return results[0]
