"""Variables, optimizers and savers: the C++ training layer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from opdock import _core
from opdock._core import (
    Operation,
    Output,
    Saver,
    Scope,
    Variable,
    Variables,
    glorot_uniform,
    he_normal,
    latest_checkpoint,
    optimizer_rules,
    zeros,
)

__all__ = [
    "Saver",
    "Training",
    "Variable",
    "Variables",
    "glorot_uniform",
    "he_normal",
    "latest_checkpoint",
    "minimize",
    "optimizer_rules",
    "zeros",
]


class Training(NamedTuple):
    update: Operation  # the target that takes one step
    step: Variable  # the number of steps taken


def minimize(
    scope: Scope,
    loss: Output,
    variables: Variables,
    rule: str = "Adam",
    *,
    attrs: Mapping[str, Any] | None = None,
    **settings: float | Output | Variable,
) -> Training:
    """Adds the gradients of `loss`, and an update of each trainable variable that they reach.

    `rule` is one of `optimizer_rules()`, and `attrs` go to its op. A setting, such as `lr`, is a
    number or a scalar of the graph. The rule's slots and its step counter join `variables`.
    """
    return Training(*_core.minimize(scope, loss, variables, rule, settings, attrs or {}))
