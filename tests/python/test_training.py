import numpy as np
import pytest

import opdock
from opdock import DType, errors, ops, train


def fit_a_line(scope, rule, **settings):
    variables = train.Variables()
    slope = variables.add(scope, "slope", 0.0)
    loss = ops.L2Loss(scope, ops.Sub(scope, ops.Mul(scope, slope, [1, 2, 3]), [2, 4, 6]))
    return variables, slope, train.minimize(scope, loss, variables, rule, **settings)


def test_one_step_is_the_rule_with_a_fed_rate(scope):
    rate = ops.Placeholder(scope, "float32", shape=[])
    variables, slope, training = fit_a_line(
        scope, "Momentum", lr=rate, momentum=0.5, attrs={"use_nesterov": True}
    )
    session = opdock.Session(scope.graph)
    with pytest.raises(errors.FailedPreconditionError):
        session.run(slope)
    session.run(targets=variables.initializers())
    session.run([], {rate: 0.25}, [training.update])
    assert session.run(slope) == 28 * 0.25 * 1.5


def test_training_resumes_from_a_saver(scope, tmp_path):
    variables, slope, training = fit_a_line(scope, "Adam", lr=0.1)
    saver = train.Saver(scope, variables, tmp_path, keep=1)
    with opdock.Session(scope.graph) as session:
        assert saver.restore_or_initialize(session) is None
        for _ in range(200):
            session.run(targets=[training.update])
        prefix = saver.save(session, 200)
    assert train.latest_checkpoint(tmp_path) == prefix
    assert set(opdock.Checkpoint(prefix)) == {variable.name for variable in variables.all()}
    with opdock.Session(scope.graph) as session:
        assert saver.restore_or_initialize(session) == prefix
        assert session.run([slope, training.step]) == [pytest.approx(2, abs=1e-3), 200]


def test_a_saver_covers_what_comes_after_it(scope, tmp_path):
    variables = train.Variables()
    slope = variables.add(scope, "slope", 1.0)
    saver = train.Saver(scope, variables, tmp_path)
    training = train.minimize(scope, ops.L2Loss(scope, slope), variables)
    with opdock.Session(scope.graph) as session:
        saver.restore_or_initialize(session)
        session.run(targets=[training.update])
        prefix = saver.save(session, 1)
    assert set(opdock.Checkpoint(prefix)) == {"slope", "Adam/step", "Adam/slope/m", "Adam/slope/v"}


def test_a_prefix_needs_a_name(tmp_path):
    with pytest.raises(errors.InvalidArgumentError, match="names a folder"):
        opdock.save_checkpoint(f"{tmp_path}/", {"w": 1.0})
    assert not list(tmp_path.iterdir())


def test_initial_values(scope):
    values = [
        train.zeros(scope, [2], "float64"),
        train.glorot_uniform(scope, [100, 300], seed=1),
        train.he_normal(scope, [100, 300], seed=1),
    ]
    zeros, uniform, normal = opdock.Session(scope.graph).run(values)
    np.testing.assert_array_equal(zeros, np.zeros(2), strict=True)
    assert [uniform.var(), normal.var()] == pytest.approx([2 / 400, 2 / 100], rel=0.05)


def test_bad_optimizers_are_refused(scope, runtime):
    with pytest.raises(opdock.Error, match="Adam"):
        fit_a_line(scope.within("a"), "Eve")
    with pytest.raises(TypeError, match="for lr"):
        fit_a_line(scope.within("b"), "Adam", lr="fast")
    with pytest.raises(TypeError, match=r"variables\.adopt"):
        fit_a_line(scope.within("c"), "Adam", trainable="slope")
    with pytest.raises(TypeError, match="list of them for no_decay"):
        fit_a_line(scope.within("d"), "Adam", no_decay=3)
    variables, _, _ = fit_a_line(scope, "Adam")
    with pytest.raises(ValueError, match="another graph"):
        variables.add(opdock.Scope(runtime), "stray", 1.0)


def test_a_checkpoint_is_a_mapping(tmp_path):
    tensors = {
        "a/b": np.arange(6.0).reshape(2, 3),
        "step": np.array(7),
        "words": np.array([b"x\0", b""], object),
    }
    opdock.save_checkpoint(tmp_path / "one", tensors)
    opdock.save_checkpoint(tmp_path / "two", opdock.Checkpoint(tmp_path / "one"))
    checkpoint = opdock.Checkpoint(tmp_path / "two")
    assert list(checkpoint) == list(tensors)
    for name, tensor in tensors.items():
        np.testing.assert_array_equal(checkpoint[name], tensor, strict=True)
    assert (checkpoint.dtype("a/b"), checkpoint.shape("step")) == (DType.float64, ())
    assert checkpoint.get("absent") is None

    data = next(tmp_path.glob("two.data*"))
    data.write_bytes(b"\xff" * data.stat().st_size)
    with pytest.raises(errors.DataLossError):
        checkpoint["step"]
    with pytest.raises(errors.NotFoundError):
        opdock.Checkpoint(tmp_path / "three")
