"""Writes opdock/ops.py, the typed builders of one plugin's ops: generate_ops.py PLUGIN FILE."""

import keyword
import math
import sys
from pathlib import Path

from opdock import ArgSpec, AttrSpec, Config, DType, OpInfo, PluginConfig, Runtime
from opdock._build import held_attr

# The names are private, since ops such as Any and Shape would hide them.
PREAMBLE = '''\
"""A builder for each op. Generated from the signatures of the ops: do not edit."""

from __future__ import annotations

import math as _math
import typing as _typing
from collections.abc import Sequence as _Sequence

import opdock as _opdock
from opdock._build import build_results as _build

if _typing.TYPE_CHECKING:
    from opdock import _types
'''

ATTR_TYPES = {
    "int": "int",
    "float": "float",
    "bool": "bool",
    "string": "str | bytes",
    "type": "_types.DTypeLike",
    "shape": "_types.ShapeLike",
    "tensor": "_types.ArrayLike",
    "func": "_opdock.FunctionRef | str",
}


def identifier(name: str) -> str:
    """A signature's name as one that Python allows, and that hides none of PREAMBLE's."""
    if not name[0].isalpha():
        return "x" + name
    return name + "_" if keyword.iskeyword(name) or name == "scope" else name


def builder_name(op: OpInfo) -> str:
    """TensorFlow's inner ops, such as _FusedMatMul, keep their underscore."""
    is_inner = op.name.startswith("_") and op.name[1:2].isupper()
    return op.name if is_inner and op.name not in PREAMBLE else identifier(op.name)


def field_name(output: ArgSpec) -> str:
    name = identifier(output.name)
    return name + "_" if hasattr(tuple, name) else name


def literal(value: object) -> str:
    if isinstance(value, list | tuple):
        return "(" + "".join(literal(item) + "," for item in value) + ")"
    if isinstance(value, DType):
        return f"_opdock.DType.{value.name}"
    if isinstance(value, float) and not math.isfinite(value):
        return f"{'-' if value < 0 else ''}_math.{abs(value)}"
    return repr(value)


def input_parameter(spec: ArgSpec) -> str:
    annotation = "_Sequence[_types.Input]" if spec.length_attr else "_types.Input"
    return f"{identifier(spec.name)}: {annotation}"


def attr_parameter(spec: AttrSpec) -> str:
    annotation = f"_Sequence[{ATTR_TYPES[spec.kind]}]" if spec.is_list else ATTR_TYPES[spec.kind]
    default = f" = {literal(spec.default)}" if spec.has_default else ""
    return f"{identifier(spec.name)}: {annotation}{default}"


def output_type(spec: ArgSpec) -> str:
    return "list[_opdock.Output]" if spec.length_attr else "_opdock.Output"


def builder(op: OpInfo) -> str:
    inferred = {name for it in op.inputs for name in (it.type_attr, it.length_attr)}
    attrs = [attr for attr in op.attrs if attr.name not in inferred]
    held = held_attr(op)
    required = [attr_parameter(it) for it in attrs if not it.has_default and it.name != held]
    optional = [attr_parameter(it) for it in attrs if it.has_default and it.name != held]
    optional += [f"{held}: _types.DTypeLike | None = None" for it in attrs if it.name == held]
    parameters = ["scope: _opdock.Scope", *map(input_parameter, op.inputs), *required]
    if optional:
        parameters += ["*", *optional]

    inputs = ", ".join(identifier(spec.name) for spec in op.inputs)
    values = ", ".join(f"{attr.name!r}: {identifier(attr.name)}" for attr in attrs)
    call = f"_build(scope, {op.name!r}, [{inputs}], {{{values}}})"
    text = ""
    if len(op.outputs) > 1:
        result = identifier(f"{op.name}Outputs")
        call = f"{result}(*{call})"
        text = f"\n\nclass {result}(_typing.NamedTuple):\n"
        text += "".join(f"    {field_name(it)}: {output_type(it)}\n" for it in op.outputs)
    else:
        result = output_type(op.outputs[0]) if op.outputs else "_opdock.Operation"
        call = f"_typing.cast({result!r}, {call})"
    return (
        f"{text}\n\ndef {builder_name(op)}({', '.join(parameters)}) -> {result}:\n"
        f"    {op.summary or op.signature!r}\n"
        f"    return {call}\n"
    )


def main(plugin: Path, file: Path) -> None:
    runtime = Runtime(Config([PluginConfig(plugin.stem, plugin)], threads=1, defaults=False))
    file.write_text(PREAMBLE + "".join(map(builder, runtime.ops())), encoding="utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
