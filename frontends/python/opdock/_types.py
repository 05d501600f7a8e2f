"""Aliases for annotations. Only type checkers import this, so NumPy loads no sooner than needed."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy.typing as npt

from opdock._core import DType, Operation, Output, Runtime, Scope, Signature, Variable
from opdock._records import Config


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...


Array: TypeAlias = npt.NDArray[Any]
ArrayLike: TypeAlias = npt.ArrayLike | SupportsDLPack
DTypeLike: TypeAlias = DType | npt.DTypeLike
Shape: TypeAlias = tuple[int | None, ...] | None  # None is an unknown size, or an unknown rank
ShapeLike: TypeAlias = Sequence[int | None] | None
Path: TypeAlias = str | os.PathLike[str]
RuntimeLike: TypeAlias = Runtime | Config | Path | None  # all but a Runtime start a new one

Fetch: TypeAlias = Output | Variable | str
Fetches: TypeAlias = list[Any] | tuple[Fetch, ...]
Feeds: TypeAlias = Mapping[Any, ArrayLike]  # the keys are Fetch, but a Mapping's keys are invariant
Target: TypeAlias = Operation | Fetch
Input: TypeAlias = Output | Variable | ArrayLike | Sequence["Input"]
Tensors: TypeAlias = Mapping[str, Fetch]
Signatures: TypeAlias = Mapping[str, Signature | tuple[Tensors, Tensors]]  # inputs and outputs
Body: TypeAlias = Callable[[Scope, list[Output]], Sequence[Output]]
