"""The names and arguments that a release offered are still there, in their places."""

import ast
from pathlib import Path

import opdock

RELEASE = Path(__file__).parents[1] / "compat" / "v0.1"


def offered(body, prefix):
    for node in body:
        if isinstance(node, ast.AnnAssign) and prefix:
            yield f"{prefix}{node.target.id}"
        if not isinstance(node, ast.ClassDef | ast.FunctionDef):
            continue
        if node.name.startswith("_") and not node.name.endswith("__"):
            continue
        name = prefix + node.name
        yield name
        if isinstance(node, ast.ClassDef):
            yield from offered(node.body, f"{name}.")
            continue
        for place, argument in enumerate(node.args.args):
            if argument.arg not in ("self", "cls"):
                yield f"{name}({place}:{argument.arg})"
        yield from (f"{name}({argument.arg}=)" for argument in node.args.kwonlyargs)


def public_api():
    names = set()
    exported = {*opdock.__all__, *opdock.train.__all__, *dir(opdock.errors)}
    for file in Path(opdock.__file__).parent.glob("*.py*"):
        names |= set(offered(ast.parse(file.read_text()).body, ""))
    return {name for name in names if name.split("(")[0].split(".")[0] in exported}


def test_the_api_of_release_0_1_is_still_offered():
    promised = set((RELEASE / "python.txt").read_text().split())
    assert len(promised) > 100
    assert promised - public_api() == set()
