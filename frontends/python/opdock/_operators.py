"""Python's operators on an Output or a Variable. Each adds an op to the operand's graph."""

from __future__ import annotations

import numbers
from typing import Any

from opdock._build import build, value
from opdock._core import DType, Output, Scope, Variable

_REALS = ("float", "bfloat", "complex")


def _output(operand: Output | Variable) -> Output:
    return operand.value if isinstance(operand, Variable) else operand


def unary(op: str, operand: Output | Variable) -> Output:
    return build(Scope(_output(operand).graph), op, [operand]).outputs[0]


def binary(op: str, left: Any, right: Any) -> Output:
    """One of the operands is an Output or a Variable."""
    own = _output(left if isinstance(left, Output | Variable) else right)
    scope = Scope(own.graph)
    if op == "RealDiv" and own.dtype is not None and not own.dtype.name.startswith(_REALS):
        raise TypeError(f"/ takes reals, not {own.dtype.name}; use // or cast the operands")
    if op == "MatMul":
        left, right = (value(scope, operand, own.dtype) for operand in (left, right))
        if any(operand.shape is None or len(operand.shape) != 2 for operand in (left, right)):
            op = "BatchMatMulV2"
    return build(scope, op, [left, right]).outputs[0]


def index(operand: Output | Variable, key: Any) -> Output:
    """NumPy's basic indexing, in which a number may also be a scalar of the graph."""
    scope = Scope(_output(operand).graph)
    masks = dict.fromkeys(("begin", "end", "ellipsis", "new_axis", "shrink_axis"), 0)
    bounds = []
    for place, item in enumerate(key if isinstance(key, tuple) else (key,)):
        start, stop, step = None, None, None
        kinds = []
        if item is Ellipsis:
            kinds = ["ellipsis"]
        elif item is None:
            kinds = ["new_axis"]
        elif isinstance(item, slice):
            start, stop, step = item.start, item.stop, item.step
            kinds = [kind for kind, end in (("begin", start), ("end", stop)) if end is None]
        else:
            start, kinds = item, ["shrink_axis"]
        for kind in kinds:
            masks[kind] |= 1 << place
        bounds.append([_bound(scope, start, 0), _bound(scope, stop, 0), _bound(scope, step, 1)])
    if not bounds:
        return _output(operand)
    vectors = [value(scope, list(column), DType.int64) for column in zip(*bounds, strict=True)]
    attrs = {f"{kind}_mask": mask for kind, mask in masks.items()}
    return build(scope, "StridedSlice", [operand, *vectors], attrs).outputs[0]


def _bound(scope: Scope, item: Any, default: int) -> int | Output:
    if item is None:
        return default
    if isinstance(item, Output | Variable):
        if item.dtype in (DType.int32, DType.int64) and item.shape in ((), None):
            return build(scope, "Cast", [item], {"DstT": DType.int64}).outputs[0]
    elif isinstance(item, numbers.Integral) and not isinstance(item, bool):
        return int(item)
    raise TypeError(f"an index is an integer, a slice, ... or None, not {item!r}; see ops.GatherV2")
