"""The slow way into a tensor, for values that are not yet dense arrays of the right dtype."""

from typing import Any

import numpy as np
import numpy.typing as npt

from opdock._core import DType

# NumPy lacks these dtypes.
_STAND_INS = {dtype: "float32" for dtype in DType if dtype.name.startswith(("bfloat", "float8"))}
_STAND_INS |= {DType.int4: "int8", DType.uint4: "uint8"}
_RANGES = {DType.int4: range(-8, 8), DType.uint4: range(16)}


def as_dtype(value: Any) -> DType:
    """From a name, or from anything that NumPy takes for a dtype."""
    if isinstance(value, DType):
        return value
    if isinstance(value, str) and value in DType.__members__:
        return DType[value]
    dtype = np.dtype(value)
    if dtype.kind in "OSUT":
        return DType.string
    if dtype.name not in DType.__members__:
        raise TypeError(f"opdock has no dtype {dtype}")
    return DType[dtype.name]


def is_literal(value: object) -> bool:
    """Whether the value is made of Python's own numbers, which have no dtype yet."""
    if isinstance(value, list | tuple):
        return all(map(is_literal, value))
    return type(value) in (bool, int, float, complex)


def dtype_of(value: object) -> DType:
    """An array's own dtype. Literals are float32, complex64, and int32 if they fit it."""
    array = _as_array(value)
    if is_literal(value):
        if array.dtype.kind == "O":
            raise OverflowError("an integer has more than 64 bits")
        if array.size == 0 or (array.dtype.kind == "i" and _fits(array, np.dtype(np.int32))):
            return DType.int32
        if array.dtype.kind in "fc":
            return DType.float32 if array.dtype.kind == "f" else DType.complex64
    return as_dtype(array.dtype)


def convert(value: object, dtype: DType) -> npt.NDArray[Any]:
    """A dense array of what stores the dtype. Reals may round; integers must keep their value."""
    if dtype is DType.string:
        return np.asarray(value, dtype=object)
    wanted = np.dtype(_STAND_INS.get(dtype, dtype.name.removeprefix("q")))
    array = _as_array(value)
    if array.dtype.name == dtype.name and dtype in _STAND_INS:  # one of the package ml_dtypes
        array = array.astype(wanted)
    if array.size and array.dtype.kind in "iu" and wanted.kind in "iu":
        if not _fits(array, wanted) or (
            dtype in _RANGES and not np.isin(array, _RANGES[dtype]).all()
        ):
            raise OverflowError(f"{dtype.name} cannot hold {array.min()} to {array.max()}")
    elif array.size and not np.can_cast(array.dtype, wanted, "same_kind"):
        raise TypeError(f"expected {dtype.name}, not {array.dtype}")
    return np.require(array, wanted, ["C", "A"])


def _as_array(value: Any) -> npt.NDArray[Any]:
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    return np.asarray(value)


def _fits(array: npt.NDArray[Any], dtype: np.dtype[Any]) -> bool:
    limits = np.iinfo(dtype)
    return limits.min <= int(array.min()) and int(array.max()) <= limits.max
