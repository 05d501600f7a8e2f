"""Variables, optimizers, savers, input and logs: the C++ training layer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from opdock import _core
from opdock._core import (
    EventWriter,
    Operation,
    Output,
    Ranks,
    RecordReader,
    Saver,
    Scope,
    Variable,
    Variables,
    for_launcher,
    glorot_uniform,
    he_normal,
    latest_checkpoint,
    optimizer_rules,
    parse_examples,
    rate_fraction,
    zeros,
)
from opdock._progress import Progress

__all__ = [
    "EventWriter",
    "Progress",
    "Ranks",
    "RecordReader",
    "Saver",
    "Schedule",
    "Training",
    "Variable",
    "Variables",
    "for_launcher",
    "glorot_uniform",
    "he_normal",
    "latest_checkpoint",
    "minimize",
    "optimizer_rules",
    "parse_examples",
    "rate_fraction",
    "zeros",
]


@dataclass(frozen=True)
class Schedule:
    """The rate rises in a line from 0, and then falls along half a cosine wave."""

    warmup_steps: int = 0
    cosine_steps: int = 0  # after the warm-up
    final_fraction: float = 0.0  # of the full rate, from the end of the cosine on


class Training(NamedTuple):
    update: Operation  # the target that takes one step, or gathers the gradients for one
    step: Variable  # the number of steps taken


def minimize(
    scope: Scope,
    loss: Output,
    variables: Variables,
    rule: str = "Adam",
    *,
    attrs: Mapping[str, Any] | None = None,
    schedule: Schedule | None = None,
    clip_norm: float | None = None,
    accumulate: int = 1,
    no_decay: str | Sequence[str] = (),
    ranks: Ranks | None = None,
    **settings: float | Output | Variable,
) -> Training:
    """Adds the gradients of `loss`, and an update of each trainable variable that they reach.

    `rule` is one of `optimizer_rules()`, and `attrs` go to its op. A setting, such as `lr`, is a
    number or a scalar of the graph. The rule's slots and its step counter join `variables`.

    `schedule` scales `lr`. `clip_norm` limits the joint norm of all gradients. With `accumulate`,
    that many runs of the update make one step. `no_decay` has shell patterns for the names of
    variables that `weight_decay` leaves alone. With `ranks`, each applies the mean gradient of all.
    """
    for name in ("trainable", "frozen"):
        if name in settings:
            raise TypeError(
                f"minimize takes no `{name}`; choose what to train where the variables are "
                f'gathered, as in variables.adopt(scope, handles, {name}=["dense/*"])'
            )
    extras = (schedule, clip_norm or 0.0, accumulate, no_decay, ranks or Ranks())
    return Training(*_core.minimize(scope, loss, variables, rule, settings, attrs or {}, *extras))
