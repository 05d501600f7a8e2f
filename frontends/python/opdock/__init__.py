"""Runs and trains TensorFlow graphs on kernels that come from plugins.

`load` opens a model. `opdock.ops` and `opdock.train` build new ones.
"""

import importlib
from typing import TYPE_CHECKING

from opdock import errors
from opdock._build import Function, build, call, constant, define_function, if_then_else, while_loop
from opdock._checkpoint import Checkpoint, save_checkpoint
from opdock._core import (
    DType,
    Graph,
    Model,
    Operation,
    Output,
    Runtime,
    Scope,
    Session,
    Signature,
    Trace,
    __version__,
    build_id_of,
    load,
)
from opdock._log import use_logging
from opdock._records import (
    AppliedSignature,
    ArgSpec,
    AttrSpec,
    CacheConfig,
    Comparison,
    Config,
    DeviceInfo,
    Divergence,
    FileAccess,
    FunctionRef,
    OpComparison,
    OpInfo,
    Optimizations,
    Placement,
    PlacementRule,
    PluginConfig,
    PluginInfo,
    ShadowConfig,
    Span,
    TrialConfig,
)
from opdock.errors import Error

if TYPE_CHECKING:
    from opdock import ops as ops
    from opdock import train as train
else:

    def __getattr__(name):
        if name in ("ops", "train"):  # a program that only runs models never needs them
            return importlib.import_module(f"opdock.{name}")
        raise AttributeError(f"module 'opdock' has no attribute {name!r}")


__all__ = [
    "AppliedSignature",
    "ArgSpec",
    "AttrSpec",
    "CacheConfig",
    "Checkpoint",
    "Comparison",
    "Config",
    "DType",
    "DeviceInfo",
    "Divergence",
    "Error",
    "FileAccess",
    "Function",
    "FunctionRef",
    "Graph",
    "Model",
    "OpComparison",
    "OpInfo",
    "Operation",
    "Optimizations",
    "Output",
    "Placement",
    "PlacementRule",
    "PluginConfig",
    "PluginInfo",
    "Runtime",
    "Scope",
    "Session",
    "ShadowConfig",
    "Signature",
    "Span",
    "Trace",
    "TrialConfig",
    "__version__",
    "build",
    "build_id_of",
    "call",
    "constant",
    "define_function",
    "errors",
    "if_then_else",
    "load",
    "save_checkpoint",
    "use_logging",
    "while_loop",
]
