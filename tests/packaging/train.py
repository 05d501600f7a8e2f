"""Trains, saves, loads and runs a model with an installed package, on its tuned plugin."""

from pathlib import Path

import numpy as np

import opdock
from opdock import ops, train

inputs = np.random.default_rng(0).normal(size=(64, 8)).astype(np.float32)
truth = np.arange(8, dtype=np.float32).reshape(8, 1)

scope = opdock.Scope(opdock.Config.bundled("cpu"))
variables = train.Variables()
x = ops.Placeholder(scope.named("x"), "float32", shape=[None, 8])
y = ops.MatMul(scope.named("y"), x, variables.add(scope, "weights", train.zeros(scope, [8, 1])))
loss = ops.L2Loss(scope, ops.Sub(scope, y, inputs @ truth))
training = train.minimize(scope, loss, variables, "GradientDescent", lr=0.01)
saver = train.Saver(scope, variables, "python-checkpoints")
with opdock.Session(scope.graph) as session:
    saver.restore_or_initialize(session)
    for _ in range(100):
        session.run([], {x: inputs}, [training.update])
    prefix = saver.save(session, 100)
Path("python-model.pb").write_bytes(scope.graph.to_bytes())

model = opdock.load("python-model.pb", checkpoint=prefix)
np.testing.assert_allclose(model.session.run("y", {"x": np.eye(8)}), truth, atol=1e-3)
plugins = {plugin.name: Path(plugin.path) for plugin in model.runtime.plugins()}
assert plugins["cpu-onednn"].is_relative_to(Path(opdock.__file__).parent), plugins
