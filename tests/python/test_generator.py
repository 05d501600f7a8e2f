import math
import runpy
from pathlib import Path

from opdock import ArgSpec, AttrSpec, DType, OpInfo

GENERATOR = Path(__file__).parents[2] / "frontends" / "python" / "generate_ops.py"


def test_definitions_stay_text():
    generator = runpy.run_path(str(GENERATOR))
    text = '"""\'\nraise SystemExit \\'

    def args(*names):
        return [ArgSpec(name, DType.float32, "", "", "", False) for name in names]

    attrs = [
        AttrSpec("text", "string", False, True, text),
        AttrSpec("rates", "float", True, True, [math.nan, -math.inf]),
    ]
    inputs, outputs = args("lambda", "_build"), args("2nd", "_fields", "count")
    op = OpInfo("3d", inputs, outputs, attrs, "", text, "plugin", False, False)
    module = {"__name__": __name__}
    exec(generator["PREAMBLE"] + generator["builder"](op), module)

    defaults = module["x3d"].__kwdefaults__
    assert module["x3d"].__doc__ == defaults["text"] == text
    assert str(defaults["rates"]) == "(nan, -inf)"
    assert module["x3dOutputs"]._fields == ("x2nd", "x_fields", "count_")
