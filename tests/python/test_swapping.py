import logging
import shutil
import subprocess
import sys

import pytest

import opdock
from opdock import Config, PluginConfig, ops


@pytest.fixture
def config(tagger):
    return Config([PluginConfig("tagger", tagger("ONE"))])


def test_a_config_file_reads_as_the_config_in_code(tmp_path):
    file = tmp_path / "config.toml"
    file.write_text("""
        threads = 1
        fallback = "error"
        optimize = { fuse = false }
        trial = { tolerance = 0.5, timeout = 7, cases = "cases" }
        cache = { enabled = false }
        plugin = [{ name = "absent", path = "a.so", optional = true, options = { ids = [1, 2] } }]
        place = [{ ops = ["Neg"], plugin = "cpu-portable" }]
    """)
    config = Config.from_file(file)
    assert config == Config(
        [PluginConfig("absent", str(tmp_path / "a.so"), optional=True, options={"ids": [1, 2]})],
        threads=1,
        fallback="error",
        optimize=opdock.Optimizations(fuse=False),
        trial=opdock.TrialConfig(tolerance=0.5, timeout=7, cases=str(tmp_path / "cases")),
        cache=opdock.CacheConfig(enabled=False),
        rules=[opdock.PlacementRule("cpu-portable", ops=["Neg"], nodes=[])],
    )
    assert opdock.Runtime(config).status()["config"] == opdock.Runtime(file).status()["config"]


@pytest.mark.parametrize(
    ("config", "error", "message"),
    [
        (Config(threads="two"), TypeError, "Config.threads cannot be 'two'"),
        (Config(fallback="never"), ValueError, "not 'never'"),
        (Config(rules=[opdock.PlacementRule("cpu-portable", ops="Neg")]), TypeError, "a list"),
        (Config([PluginConfig("nonesuch")]), LookupError, "nonesuch"),
    ],
)
def test_bad_configs_are_refused(config, error, message):
    with pytest.raises(error, match=message):
        opdock.Runtime(config)


def test_swaps_reach_a_live_session(config, tagger):
    runtime = opdock.Runtime(config)
    scope = opdock.Scope(runtime)
    (tag,) = opdock.build(scope, "Tag").outputs
    session = opdock.Session(scope.graph)
    assert session.run(tag) == 1

    runtime.swap("tagger", tagger("TWO"))
    runtime.wait_for_build("tagger", opdock.build_id_of(tagger("TWO")))
    trace = opdock.Trace()
    assert session.run(tag, trace=trace) == 2
    assert trace.builds["tagger"] == opdock.build_id_of(tagger("TWO"))
    with pytest.raises(opdock.Error, match="signature"):
        runtime.swap("tagger", tagger("NEW_SIGNATURE"))
    runtime.roll_back("tagger")
    session.run(ops.Square(scope, 3.0))
    with pytest.raises(opdock.Error, match="failed its trial: node 'Square'"):
        runtime.swap("tagger", tagger("WRONG"), trial=True)
    assert session.run(tag) == 1


def test_log_lines_reach_logging(config, tagger, caplog):
    caplog.set_level(logging.INFO, "opdock")
    opdock.use_logging()
    try:
        opdock.Runtime(config).swap("tagger", tagger("TWO"))
    finally:
        opdock.use_logging(False)
    assert "'tagger' swapped" in caplog.text


def test_shadows_and_comparisons_find_a_wrong_kernel(config, tagger):
    config.shadow = opdock.ShadowConfig("tagger", tagger("WRONG"), every=1)
    runtime = opdock.Runtime(config)
    scope = opdock.Scope(runtime)
    x = ops.Placeholder(scope, "float32")
    y = ops.Square(scope.named("y"), x)
    with opdock.Session(scope.graph) as session:
        assert session.run(y, {x: [1, 2]}).tolist() == [1, 4]
        wrong = Config([PluginConfig("tagger", tagger("WRONG"))])
        compared = session.compare(wrong, [y], {x: [1, 2]})
    for report in (runtime.shadow_report(), compared):
        assert (report.divergence.node, report.divergence.difference) == ("y", 1)
        assert report.divergence.inputs[0].tolist() == [1, 2]
        assert "Square" in [row.op for row in report.ops]
        assert "Square" in str(report)


SUITE = """
import opdock, pytest

@pytest.fixture(scope="session")
def session(opdock_shared_runtime):
    print("\\nseen a new session")
    scope = opdock.Scope(opdock_shared_runtime)
    opdock.build(scope, "Tag")
    return opdock.Session(scope.graph)

def test_tag(opdock_runtime, session):
    print(f"\\nseen {opdock_runtime.threads} threads, tag {session.run('Tag')}")
"""


def run_suite(folder, *options, suite=SUITE):
    (folder / "test_suite.py").write_text(suite)
    command = [sys.executable, "-m", "pytest", "-s", "--disable-plugin-autoload"]
    command += ["-p", "opdock.pytest_plugin", *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)


def test_the_fixture_runs_each_build_under_each_config(tmp_path, tagger):
    options = [f"--opdock-plugin=tagger={tagger(build)}" for build in ("ONE", "TWO")]
    for threads in (1, 2):
        (tmp_path / f"{threads}.toml").write_text(f"threads = {threads}")
        options.append(f"--opdock-config={threads}.toml")
    result = run_suite(tmp_path, *options)
    assert result.returncode == 0, result.stdout
    seen = [line for line in result.stdout.splitlines() if line.startswith("seen")]
    runs = [f"seen {threads} threads, tag {tag}" for threads in (1, 2) for tag in (1, 2)]
    assert sorted(seen) == runs + ["seen a new session"] * 4


SQUARES = """
import opdock, pytest
from opdock import ops

@pytest.mark.parametrize("x", [2, 3])
def test_square(opdock_runtime, x):
    scope = opdock.Scope(opdock_runtime)
    assert opdock.Session(scope.graph).run(ops.Square(scope, float(x))) == x * x

def test_skipped(opdock_config):
    pytest.skip("not today")

def test_without_a_build():
    pass
"""


def test_a_build_that_crashes_or_hangs_fails_only_its_own_tests(tmp_path, tagger):
    patched = tagger("ONE").with_name("patched.so").read_bytes()
    options = ["-rfs", "--opdock-timeout=5", "--junitxml=report.xml", "-k", "not (3 and hang)"]
    for fault in ("crash-in-init", "none", "crash-in-kernel", "hang-in-kernel", "wrong"):
        name = fault.encode().ljust(21, b"\0")
        (tmp_path / f"{fault}.so").write_bytes(patched.replace(b"the name of the fault", name))
        options.append(f"--opdock-plugin=acme={fault}.so")
    report = run_suite(tmp_path, *options, suite=SQUARES).stdout
    assert "7 failed, 3 passed, 1 skipped" in report
    assert report.count("test session starts") == 1
    for words in ("build crashed (Aborted)", "build hung for 5 s", "assert", "not today"):
        assert words in report
    assert 'failures="7"' in (tmp_path / "report.xml").read_text()


def test_each_build_runs_on_its_own_libraries(tmp_path, tagger):
    plugins = tagger("ONE").parent
    for folder in ("factor-1", "factor-2"):
        shutil.copytree(plugins / folder, tmp_path / folder)
        shutil.copy(plugins / "dependent.so", tmp_path / folder)
    options = [f"--opdock-plugin=acme=factor-{factor}/dependent.so" for factor in (1, 2)]
    assert "2 failed, 3 passed" in run_suite(tmp_path, *options, suite=SQUARES).stdout


def test_the_fixture_refuses_a_missing_build(tmp_path):
    result = run_suite(tmp_path, "--opdock-plugin=tagger=absent.so")
    assert result.returncode == pytest.ExitCode.USAGE_ERROR
    assert "absent.so" in result.stderr
