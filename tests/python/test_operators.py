import io
import operator

import numpy as np
import pytest

import opdock
from opdock import ops, train

A = np.array([[1.5, -2.0], [3.0, 0.5]], np.float32)
B = np.array([[2.0, 4.0], [3.0, -1.0]], np.float32)
ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"]
BLOCK = np.arange(24, dtype=np.int32).reshape(2, 3, 4)


def evaluate(output):
    return opdock.Session(output.graph).run(output)


@pytest.mark.parametrize("name", [*ARITHMETIC, "lt", "le", "gt", "ge"])
def test_binary_operators_are_numpys(scope, name):
    apply = getattr(operator, name)
    a, b = opdock.constant(scope, A), opdock.constant(scope, B)
    for result in (apply(a, b), apply(a, B), apply(A, b), apply(A.tolist(), b)):
        np.testing.assert_allclose(evaluate(result), apply(A, B), rtol=1e-6)


def test_variables_numbers_and_logic(scope):
    variables = train.Variables()
    v = variables.add(scope, "v", A.astype(np.float64))
    session = opdock.Session(scope.graph)
    session.run(targets=variables.initializers())
    assert np.array_equal(session.run(1 - abs(-v[0]) / 2), 1 - abs(A[0]) / 2)
    assert np.array_equal(session.run(~(v > 2) & (v > 0) | False), ~(A > 2) & (A > 0))
    assert np.array_equal(session.run(v[None] @ v), A[None] @ A)


@pytest.mark.parametrize(
    "key", [1, -1, np.int64(0), (), np.s_[:, 1:], np.s_[..., ::-2], np.s_[None, 1, :-1, None, -1]]
)
def test_slices_are_numpys(scope, key):
    assert np.array_equal(evaluate(opdock.constant(scope, BLOCK)[key]), BLOCK[key])


def test_an_index_may_come_from_the_graph(scope):
    one = opdock.constant(scope, 1)
    assert np.array_equal(evaluate(opdock.constant(scope, BLOCK)[one, one:]), BLOCK[1, 1:])


def test_what_has_no_meaning_is_refused(scope):
    x = opdock.constant(scope, BLOCK)
    for attempt in (lambda: bool(x < 1), lambda: list(x), lambda: x / 2, lambda: x[[0, 1]]):
        with pytest.raises(TypeError):
            attempt()
    assert {x: 1}[x] == 1
    assert x != ops.Identity(scope, x)


def test_the_progress_bar_shows_the_count_and_figures():
    file = io.StringIO()
    progress = train.Progress(range(6, 12), start=6, file=file)
    for step in progress:
        progress.show(loss=1 / step)
        if step == 9:
            break
    assert f"[{'#' * 18:24}] 9/12  loss 0.1111" in file.getvalue()
    assert "left" in file.getvalue()
