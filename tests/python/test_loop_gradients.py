import time

import numpy as np
import pytest

import opdock
from opdock import errors, ops, train


def repeat(scope, count, values, body):
    """Replaces the values by `body(scope, i, *values)`, for each i below the count."""
    return opdock.while_loop(
        scope,
        [0, count, *values],
        lambda s, v: v[0] < v[1],
        lambda s, v: [v[0] + 1, v[1], *body(s, v[0], *v[2:])],
    )[2:]


def scan(scope, rows, weight):
    """As tf.scan spells it: one list is read in the loop, and another is written."""
    count = ops.Shape(scope, rows)[0]

    def step(s, i, state, inputs, outputs, w):
        state = ops.Tanh(s, state * w + ops.TensorListGetItem(s, inputs, i, -1, "float64"))
        return [state, inputs, ops.TensorListSetItem(s, outputs, i, state), w]

    inputs = ops.TensorListFromTensor(scope, rows, -1)
    outputs = ops.TensorListReserve(scope, -1, count, "float64")
    results = repeat(scope, count, [rows[0] * 0, inputs, outputs, weight], step)
    return ops.TensorListStack(scope, results[2], -1, "float64")


def swap(scope, x, w):
    return repeat(scope, 3, [x, w * x], lambda s, i, a, b: [b * a, ops.Sin(s, a)])[0]


def nest(scope, x, w):
    def outer(s, i, x, w):
        return repeat(s, i, [x * w, w], lambda s, j, x, w: [ops.Tanh(s, x + w), w])

    return repeat(scope, 3, [x, w], outer)[0]


def branch(scope, x, w):
    def step(s, i, x, w):
        odd, even = (lambda s, v: [v[0] * v[1]]), (lambda s, v: [ops.Sin(s, v[0])])
        return [*opdock.if_then_else(s, i % 2 > 0, [x, w], odd, even), w]

    return repeat(scope, 4, [x, w], step)[0]


def grow(scope, x, w):
    return repeat(scope, 3, [x, w], lambda s, i, x, w: [ops.ConcatV2(s, [x, x[-1:] * w], 0), w])[0]


def call_inside(scope, x, w):
    f = opdock.define_function(scope, "f", ["float64"] * 2, lambda s, v: [ops.Cos(s, v[0] * v[1])])
    return repeat(scope, 3, [x, w], lambda s, i, x, w: [*opdock.call(s, f, [x, w]), w])[0]


def inside_call(scope, x, w):
    f = opdock.define_function(scope, "f", ["float64"] * 2, lambda s, v: [scan(s, *v)])
    return opdock.call(scope, f, [x, w])[0]


def inside_branch(scope, x, w):
    return opdock.if_then_else(scope, True, [x, w], lambda s, v: [nest(s, *v)], lambda s, v: v[:1])[
        0
    ]


def never(scope, x, w):
    return sum(repeat(scope, 0, [x, w], lambda s, i, x, w: [x * w, w]))


def second_order(scope, x, w):
    return scope.graph.gradients([swap(scope, x, w)], [x])[0]


@pytest.mark.parametrize(
    "build",
    [scan, swap, nest, branch, grow, call_inside, inside_call, inside_branch, never, second_order],
)
def test_gradients_match_central_differences(build):
    scope = opdock.Scope()
    random = np.random.default_rng(1)
    values = [random.uniform(-1, 1, (4, 3)), random.uniform(-1, 1, 3)]
    inputs = [ops.Placeholder(scope, "float64") for _ in values]
    loss = ops.L2Loss(scope, build(scope, *inputs))
    gradients = scope.graph.gradients([loss], inputs)
    session = opdock.Session(scope.graph)
    feeds = dict(zip(inputs, values, strict=True))
    for _ in range(5):  # later runs take other paths through the executor
        for x, gradient in zip(inputs, session.run(gradients, feeds), strict=True):
            direction = random.uniform(-1, 1, gradient.shape)
            above, below = (
                session.run(loss, feeds | {x: feeds[x] + step * direction})
                for step in (1e-6, -1e-6)
            )
            assert np.sum(gradient * direction) == pytest.approx((above - below) / 2e-6, abs=1e-7)


def noisy_product(scope, x):
    return repeat(scope, 3, [x], lambda s, i, x: [x * ops.RandomUniform(s, [5], "float32")])[0]


@pytest.mark.parametrize("place", ["graph", "call", "loop"])
def test_the_gradient_sees_the_random_numbers_of_the_forward_pass(scope, place):
    x = opdock.constant(scope, [1.0] * 5)
    if place == "call":
        f = opdock.define_function(scope, "f", ["float32"], lambda s, v: [noisy_product(s, *v)])
        (y,) = opdock.call(scope, f, [x])
    elif place == "loop":
        (y,) = repeat(scope, 2, [x], lambda s, i, x: [noisy_product(s, x)])
    else:
        y = noisy_product(scope, x)
    product, slope = opdock.Session(scope.graph).run([y, *scope.graph.gradients([y], [x])])
    np.testing.assert_allclose(slope, product, rtol=1e-6)


def test_only_a_repeatable_loop_has_two_gradients_in_one_run(scope):
    x, w = opdock.constant(scope, [2.0] * 5), opdock.constant(scope, 3.0)
    y = repeat(scope, 2, [x, w], lambda s, i, x, w: [x * w, w])[0]
    session = opdock.Session(scope.graph)
    by_x, by_w = session.run(scope.graph.gradients([y], [x]) + scope.graph.gradients([y], [w]))
    assert (by_x[0], by_w) == (9, 60)
    y = noisy_product(scope, x)
    with pytest.raises(errors.UnimplementedError, match=r"two ways.*RandomUniform"):
        session.run(scope.graph.gradients([y], [x]) + scope.graph.gradients([y], [x]))


def test_a_random_branch_inside_a_loop_is_refused(scope):
    def step(s, i, x):
        return opdock.if_then_else(
            s, i > 0, [x], lambda s, v: [noisy_product(s, *v)], lambda s, v: v
        )

    x = opdock.constant(scope, [1.0] * 5)
    with pytest.raises(errors.UnimplementedError, match=r"inside a loop.*RandomUniform"):
        scope.graph.gradients(repeat(scope, 2, [x], step), [x])


def test_a_variable_that_a_loop_reads_is_trained(scope):
    variables = train.Variables()
    base = variables.add(scope, "base", 1.5)

    def step(s, i, power, handle):
        return [power * ops.ReadVariableOp(s, handle, dtype="float32"), handle]

    cube = repeat(scope, 3, [1.0, base.handle], step)[0]
    training = train.minimize(scope, cube, variables, "GradientDescent", lr=0.125)
    session = opdock.Session(scope.graph)
    session.run(targets=variables.initializers())
    assert session.run(cube, targets=[training.update]) == 1.5**3
    assert session.run(base) == 1.5 - 0.125 * 3 * 1.5**2


def test_ten_times_the_steps_take_about_ten_times_as_long(scope):
    rows = ops.Placeholder(scope, "float64")
    gradients = scope.graph.gradients([scan(scope, rows, np.ones(4))], [rows])
    session = opdock.Session(scope.graph)

    def seconds(length):
        began = time.thread_time()
        session.run(gradients, {rows: np.ones((length, 4))})
        return time.thread_time() - began

    short, long = (min(seconds(length) for _ in range(3)) for length in (1000, 10_000))
    assert long < 30 * short
