"""The programs of release 0.1's Python manual. The arguments are two builds of a plugin."""

import sys
from pathlib import Path

import numpy as np

import opdock
from opdock import ops, train

scope = opdock.Scope()
variables = train.Variables()
slope = variables.add(scope, "slope", 0.0)
x = ops.Placeholder(scope, "float32", shape=[None])
loss = ops.L2Loss(scope, ops.Sub(scope, ops.Mul(scope, slope, x), [2, 4, 6]))
training = train.minimize(scope, loss, variables, "Adam", lr=0.1)
saver = train.Saver(scope, variables, "checkpoints")

with opdock.Session(scope.graph) as session:
    saver.restore_or_initialize(session)
    for _ in range(200):
        session.run([], {x: [1, 2, 3]}, [training.update])
    prefix = saver.save(session, int(session.run(training.step)))
print("slope", round(float(opdock.Checkpoint(prefix)["slope"]), 2))

opdock.save_checkpoint("model/extra", {"w": np.float32(3)})
Path("model/saved_model.pbtxt").write_text("""meta_graphs { graph_def {
  node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
  node { name: "y" op: "Square" input: "x" attr { key: "T" value { type: DT_FLOAT } } } }
  signature_def { key: "serving_default" value {
    inputs { key: "x" value { name: "x:0" } } outputs { key: "y" value { name: "y:0" } } } } }""")

config = opdock.Config.bundled("cpu")
config.memory_limit = 2 << 30
config.files = opdock.FileAccess(read=["model"], write=[])
config.plugins.insert(0, opdock.PluginConfig("acme", sys.argv[1]))
config.shadow = opdock.ShadowConfig("acme", sys.argv[2], every=10)
model = opdock.load("model", config, timeout=10)
print("y", model(x=np.full((1, 2), 3, np.float32))["y"])
trace = opdock.Trace()
print("y", model.signatures["serving_default"].run({"x": [2]}, timeout=2.5, trace=trace)["y"])
print("y", model.session.run(["y"], {"x": [4]})[0])
if model.runtime.shadow_report().divergence is None:
    model.runtime.swap("acme", sys.argv[2])
    model.runtime.roll_back("acme")
try:
    model.session.run(["absent"])
except opdock.errors.NotFoundError as error:
    print("refused", isinstance(error, opdock.Error), isinstance(error, LookupError))
