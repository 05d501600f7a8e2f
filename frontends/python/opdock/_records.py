"""Configs and reports. The bindings fill these in the order of their fields. Times are seconds."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from opdock import _core

if TYPE_CHECKING:
    from opdock._core import Operation, Output
    from opdock._types import Array, Path


@dataclass
class PluginConfig:
    """One [[plugin]] table. Without a path, the plugin is looked for by its name."""

    name: str
    path: Path | None = None
    optional: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)
    watch: bool = False


@dataclass
class PlacementRule:
    """Sends the nodes that match to one plugin. Patterns are globs, and no pattern matches all."""

    plugin: str
    ops: Sequence[str] = ()
    nodes: Sequence[str] = ()
    device: int | None = None


@dataclass
class ShadowConfig:
    """A candidate build that runs beside a plugin, on copies of one in `every` runs."""

    plugin: str
    path: Path
    every: int = 100
    tolerance: float = 1e-4
    watch: bool = False


@dataclass
class TrialConfig:
    """How a watched build replays recent runs in a child process, before it serves any."""

    enabled: bool = True
    tolerance: float = 1e-4
    timeout: float = 30
    cases: Path | None = None


@dataclass
class CacheConfig:
    """Where plugins keep what is slow to make. By default, in the user's folder of caches."""

    enabled: bool = True
    folder: Path | None = None


@dataclass
class Optimizations:
    """None of these changes what a graph means, so each can be turned off to find a fault."""

    merge: bool = True
    fold: bool = True
    fuse: bool = True
    reuse: bool = True
    programs: bool = True
    branches: bool = True


@dataclass
class FileAccess:
    """The folders in which ops may open files. With both None they may open any."""

    read: Sequence[Path] | None = None
    write: Sequence[Path] | None = None


@dataclass
class Config:
    """Which plugins a runtime loads, in order of preference, and where nodes run."""

    plugins: list[PluginConfig] = field(default_factory=list)
    threads: int = 0
    fallback: Literal["allow", "warn", "error"] = "warn"
    defaults: bool = True
    rules: list[PlacementRule] = field(default_factory=list)
    watched_file: Path | None = None
    shadow: ShadowConfig | None = None
    optimize: Optimizations = field(default_factory=Optimizations)
    memory_limit: int = 0
    files: FileAccess = field(default_factory=FileAccess)
    profile: Path | None = None
    trial: TrialConfig = field(default_factory=TrialConfig)
    cache: CacheConfig = field(default_factory=CacheConfig)

    @staticmethod
    def from_file(path: Path) -> Config:
        return _core.read_config(path)

    @staticmethod
    def from_environment() -> Config:
        """The file that OPDOCK_CONFIG names, or else the defaults."""
        return _core.read_config(None)

    @staticmethod
    def bundled(name: str) -> Config:
        """One of the package's own configs: "cpu", "portable" or "cuda"."""
        package = os.path.dirname(__file__)
        return _core.read_config(f"{package}/share/opdock/configs/{name}.toml")


@dataclass
class FunctionRef:
    """A function of the graph's library, with values for its attributes."""

    name: str
    attrs: Mapping[str, Any] = field(default_factory=dict)


@dataclass
class DeviceInfo:
    name: str
    ordinal: int
    description: str


@dataclass
class PluginInfo:
    name: str
    version: str
    path: str
    build_id: str
    abi_needed: str
    abi_built: str
    defined_ops: list[str] = field(repr=False)
    kernel_ops: list[str] = field(repr=False)
    devices: list[DeviceInfo]


@dataclass
class ArgSpec:
    """An input or output. Exactly one of `dtype`, `type_attr` and `type_list_attr` is set."""

    name: str
    dtype: _core.DType | None
    type_attr: str
    type_list_attr: str
    count_attr: str
    is_ref: bool

    @property
    def length_attr(self) -> str:
        """For a list, the attribute that holds its length or its dtypes. Otherwise empty."""
        return self.count_attr or self.type_list_attr


@dataclass
class AttrSpec:
    name: str
    kind: Literal["int", "float", "bool", "string", "type", "shape", "tensor", "func"]
    is_list: bool
    has_default: bool
    default: Any


@dataclass
class OpInfo:
    name: str
    inputs: list[ArgSpec] = field(repr=False)
    outputs: list[ArgSpec] = field(repr=False)
    attrs: list[AttrSpec] = field(repr=False)
    signature: str
    summary: str
    plugin: str
    is_stateful: bool
    has_gradient: bool


@dataclass
class Placement:
    """Who runs a node, and why. `plugin` is empty if nothing can, and `device` for the CPU."""

    node: str
    op: str
    plugin: str
    reason: str
    device: str


@dataclass
class Span:
    """A node's time in a run, or a part of it. `start` is on the clock of time.monotonic."""

    name: str
    op: str
    plugin: str
    start: float
    duration: float
    thread: int


@dataclass
class OpComparison:
    op: str
    active_plugin: str
    candidate_plugin: str
    calls: int
    largest_difference: float
    active_time: float
    candidate_time: float


@dataclass
class Divergence:
    """The first node above the tolerance. `graph_def` repeats it, fed `inputs` as input_0, ..."""

    node: str
    op: str
    plugin: str
    difference: float
    detail: str
    graph_def: bytes = field(repr=False)
    inputs: list[Array] = field(repr=False)


@dataclass
class Comparison:
    """How a candidate's kernels differ from the active ones. It prints as a table."""

    runs: int
    ops: list[OpComparison]
    divergence: Divergence | None
    table: str = field(repr=False)

    def __str__(self) -> str:
        return self.table


@dataclass
class AppliedSignature:
    """A signature's nodes, applied to other tensors of the model's graph."""

    outputs: dict[str, Output]
    targets: list[Operation]
    tensors: dict[str, Output]  # those inside the model's functions, by name
    variables: list[Operation]  # that the nodes use, for `Variables.adopt`
