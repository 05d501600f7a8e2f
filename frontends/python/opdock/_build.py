"""Adding operations to a graph, by the rules of the C++ builders."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from opdock import _core
from opdock._core import DType, Operation, Output, Scope, Variable
from opdock._records import FunctionRef, OpInfo

if TYPE_CHECKING:
    from opdock._types import ArrayLike, Body, DTypeLike, Input

# Of the dtypes that literals get by default, the first of these serves for all.
_WIDEST_FIRST = (DType.complex64, DType.float32, DType.uint64, DType.int64, DType.int32, DType.bool)


def constant(scope: Scope, value: ArrayLike, dtype: DTypeLike | None = None) -> Output:
    """Adds a copy of the value. By default, an array keeps its dtype."""
    from opdock._arrays import as_dtype, dtype_of

    return _core.add_constant(scope, value, dtype_of(value) if dtype is None else as_dtype(dtype))


def build(
    scope: Scope,
    op: str,
    inputs: Sequence[Input] = (),
    attrs: Mapping[str, Any] | None = None,
    *,
    device: str = "",
) -> Operation:
    """Adds an op of any plugin. `inputs` has an item for each argument, and a list for a list."""
    return _build(scope, _core.describe_op(scope.graph, op), inputs, attrs or {}, device)


def build_results(scope: Scope, op: str, inputs: Sequence[Any], attrs: Mapping[str, Any]) -> Any:
    """What a builder returns: the operation, its only result, or a list of its results."""
    info = _core.describe_op(scope.graph, op)
    operation = _build(scope, info, inputs, attrs, "")
    outputs = iter(operation.outputs)
    results: list[Output | list[Output]] = []
    for spec in info.outputs:
        if spec.length_attr:
            length = operation.attrs[spec.length_attr]
            results.append([next(outputs) for _ in (range(length) if spec.count_attr else length)])
        else:
            results.append(next(outputs))
    return results[0] if len(results) == 1 else results or operation


def held_attr(info: OpInfo) -> str | None:
    """The attribute that is, by convention, the dtype of the variable behind the first input."""
    if not info.inputs or info.inputs[0].dtype is not DType.resource or info.inputs[0].length_attr:
        return None
    types = {attr.name for attr in info.attrs if attr.kind == "type" and not attr.is_list}
    return next((name for name in ("dtype", "T") if name in types), None)


def value(scope: Scope, item: Any, dtype: DType | None = None) -> Output:
    """The input as a value of the graph. Only literals take `dtype`."""
    from opdock._arrays import is_literal

    if isinstance(item, Variable):
        return item.value
    if isinstance(item, Output):
        return item
    if _has_outputs(item):
        dtype = _common_dtype(item)
        return build(scope, "Pack", [[value(scope, part, dtype) for part in item]]).outputs[0]
    return constant(scope, item, dtype if is_literal(item) else None)


def _has_outputs(item: object) -> bool:
    if isinstance(item, list | tuple):
        return any(map(_has_outputs, item))
    return isinstance(item, Output | Variable)


def _common_dtype(items: Sequence[Any]) -> DType | None:
    """That of the first item that is no literal, or else the widest of the literals'."""
    from opdock._arrays import dtype_of, is_literal

    for item in items:
        if isinstance(item, Output | Variable):
            return item.dtype
        if not is_literal(item):
            return _common_dtype(item) if _has_outputs(item) else dtype_of(item)
    return min(map(dtype_of, items), key=_WIDEST_FIRST.index, default=None)


def _build(
    scope: Scope, info: OpInfo, inputs: Sequence[Any], attrs: Mapping[str, Any], device: str
) -> Operation:
    if len(inputs) != len(info.inputs):
        raise TypeError(f"got {len(inputs)} inputs for {info.signature}")
    attrs = dict(attrs)
    if held := held_attr(info):
        given = attrs.pop(held, None)
        if given is not None:
            attrs[held] = given
        elif isinstance(inputs[0], Output) and inputs[0].held_dtype is not None:
            attrs[held] = inputs[0].held_dtype

    groups = [
        list(given) if spec.length_attr else [given]
        for spec, given in zip(info.inputs, inputs, strict=True)
    ]
    tied: dict[str, list[Any]] = {}
    for spec, group in zip(info.inputs, groups, strict=True):
        tied.setdefault(spec.type_attr, []).extend(group)

    arguments: list[Output | list[Output]] = []
    for spec, group in zip(info.inputs, groups, strict=True):
        try:
            dtype = spec.dtype
            if spec.type_attr:
                dtype = attrs.get(spec.type_attr) or _common_dtype(tied[spec.type_attr])
            values = [value(scope.named(""), item, dtype) for item in group]
        except (TypeError, ValueError, OverflowError) as error:
            error.add_note(f"This is input {spec.name!r} of {info.name}.")
            raise
        arguments.append(values if spec.length_attr else values[0])
    return _core.add_operation(scope, info.name, arguments, attrs, device)


@dataclass
class Function:
    ref: FunctionRef  # for the builders of ops that take a function
    result_types: list[DType]


def define_function(
    scope: Scope, name: str, argument_types: Sequence[DTypeLike], body: Body
) -> Function:
    """Adds a function to the graph's library.

    `body(scope, arguments)` runs once, to add operations, and returns a list of results. It must
    get every value that it needs from outside through its arguments.
    """
    from opdock._arrays import as_dtype

    return Function(*_core.define_function(scope, name, [*map(as_dtype, argument_types)], body))


def call(scope: Scope, function: Function, arguments: Sequence[Input]) -> list[Output]:
    attrs = {"f": function.ref, "Tout": function.result_types}
    return build(scope, "StatefulPartitionedCall", [arguments], attrs).outputs


def if_then_else(
    scope: Scope, condition: Input, arguments: Sequence[Input], then_body: Body, else_body: Body
) -> list[Output]:
    """Runs one of two bodies, whose results must have the same dtypes."""
    test, *values = _values(scope, [condition, *arguments])
    return _core.if_then_else(scope, test, values, then_body, else_body)


def while_loop(
    scope: Scope,
    initial_values: Sequence[Input],
    condition: Callable[[Scope, list[Output]], Output],
    body: Body,
) -> list[Output]:
    """Replaces the values by the results of `body` for as long as `condition` holds."""
    values = _values(scope, initial_values)
    return _core.while_loop(scope, values, lambda inner, now: [condition(inner, now)], body)


def _values(scope: Scope, items: Sequence[Input]) -> list[Output]:
    return [value(scope.named(""), item) for item in items]
