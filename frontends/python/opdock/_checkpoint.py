"""Checkpoints as mappings. The checkpoint plugin's ops do all the reading and writing."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from opdock._build import build
from opdock._core import DType, Runtime, Scope, Session
from opdock._records import Config
from opdock.errors import InvalidArgumentError

if TYPE_CHECKING:
    from opdock._types import Array, ArrayLike, Path


class Checkpoint(Mapping[str, "Array"]):
    """The tensors of a V1 or V2 checkpoint, by name. Each look-up reads one from the disk."""

    def __init__(self, prefix: Path, runtime: Runtime | None = None) -> None:
        self._prefix = os.fsencode(os.path.abspath(prefix))
        self._runtime = runtime or Runtime(Config())
        scope = Scope(self._runtime)
        columns = build(scope, "ListCheckpoint", [self._prefix]).outputs
        names, dtypes, shapes = (array.tolist() for array in Session(scope.graph).run(columns[:3]))
        self._entries = {
            name.decode(errors="surrogateescape"): (dtype, tuple(n for n in shape if n >= 0))
            for name, dtype, shape in zip(names, dtypes, shapes, strict=True)
        }

    def dtype(self, name: str) -> DType:
        return DType(self._entries[name][0])

    def shape(self, name: str) -> tuple[int, ...]:
        return self._entries[name][1]

    def __getitem__(self, name: str) -> Array:
        attrs = {"dtypes": [self.dtype(name)]}
        scope = Scope(self._runtime)
        restore = build(scope, "RestoreV2", [self._prefix, [_encode(name)], [b""]], attrs)
        return Session(scope.graph).run(restore.outputs[0])

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


def save_checkpoint(
    prefix: Path, tensors: Mapping[str, ArrayLike], runtime: Runtime | None = None
) -> None:
    """Writes a V2 checkpoint, straight from the arrays. It is on the disk when this returns."""
    import numpy as np

    from opdock._arrays import dtype_of

    path = os.fsdecode(prefix)
    if os.path.basename(path) in ("", ".", ".."):
        raise InvalidArgumentError(
            f"the prefix {path!r} names a folder, and no checkpoint in it; "
            f"add a name, as in {os.path.join(path, 'model')!r}"
        )
    scope = Scope(runtime or Config())
    feeds = {}
    for name, tensor in tensors.items():
        dtype = tensors.dtype(name) if isinstance(tensors, Checkpoint) else dtype_of(tensor)
        feeds[build(scope, "Placeholder", [], {"dtype": dtype}).outputs[0]] = tensor
    names = np.array([*map(_encode, tensors)], dtype=object)
    save = build(scope, "SaveV2", [os.fsencode(prefix), names, np.full_like(names, b""), [*feeds]])
    Session(scope.graph).run([], feeds, [save])


def _encode(name: str) -> bytes:
    return name.encode(errors="surrogateescape")
