"""Runs a test once for each config and each plugin build named on pytest's command line.

Each build's tests run in a child process, which loads no other build of that plugin. So a crash
costs only that build's test, and its own devices and libraries are the ones that run.
"""

import dataclasses
import io
import os
from collections.abc import Generator

import pytest

from opdock import Config, PluginConfig, Runtime, _pytest_child, build_id_of

_Build = tuple[str, str]  # a plugin's name, and its library


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("opdock")
    group.addoption(
        "--opdock-config",
        action="append",
        default=[],
        metavar="FILE",
        help="run the tests that use opdock_runtime with this config; may be repeated",
    )
    group.addoption(
        "--opdock-plugin",
        action="append",
        default=[],
        metavar="NAME=LIBRARY",
        help="run them with this build of a plugin swapped in; may be repeated",
    )
    group.addoption(
        "--opdock-timeout",
        type=float,
        default=300,
        metavar="SECONDS",
        help="fail a test of such a build once it has taken this long (default: 300)",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    if _pytest_child.build_number() is not None and config.option.basetemp:
        config.option.basetemp += f"-{os.getpid()}"  # or the child would empty the parent's
    for path in _config_files(config) + [library for _, library in _builds(config)]:
        if not os.path.isfile(path):
            raise pytest.UsageError(f"opdock: there is no file {path}")
    if not 0 < config.getoption("opdock_timeout") <= 1e6:
        raise pytest.UsageError("--opdock-timeout takes a positive number of seconds, up to 1e6")


@pytest.hookimpl(tryfirst=True, wrapper=True)
def pytest_sessionstart(session: pytest.Session) -> Generator[None, None, None]:
    terminal = session.config.pluginmanager.get_plugin("terminalreporter")
    if _pytest_child.build_number() is not None and terminal is not None:
        session.config.get_terminal_writer()._file = io.StringIO()  # the parent reports
    return (yield)


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session: pytest.Session) -> bool | None:
    config = session.config
    if _pytest_child.build_number() is not None:
        _pytest_child.serve(session)
    # A debugger needs the terminal, and pytest-xdist has processes of its own.
    stays_here = config.getoption("usepdb", False) or config.getoption("trace", False)
    stays_here |= config.pluginmanager.has_plugin("dsession") or hasattr(config, "workerinput")
    if not _builds(config) or stays_here or session.testsfailed or config.getoption("collectonly"):
        return None
    by_build: dict[int | None, list[pytest.Item]] = {}
    for item in session.items:
        by_build.setdefault(_build_number_of(item), []).append(item)
    for number, items in by_build.items():
        _pytest_child.run(session, items, number)
    return True


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    for fixture, option, values in (
        ("opdock_config", "opdock_config", _config_files(metafunc.config)),
        ("opdock_build", "opdock_plugin", _builds(metafunc.config)),
    ):
        if values and fixture in metafunc.fixturenames:
            ids = metafunc.config.getoption(option)
            metafunc.parametrize(fixture, values, ids=ids, indirect=True, scope="session")


@pytest.fixture(scope="session")
def opdock_config(request: pytest.FixtureRequest) -> Config:
    """The config under test, with the build under test, and the first of each other plugin."""
    path = getattr(request, "param", None)
    config = Config.from_file(path) if path else Config.from_environment()
    builds = _builds(request.config)
    for build in reversed(builds):
        config = _with_build(config, build)
    number = _pytest_child.build_number()
    return config if number is None else _with_build(config, builds[number])


@pytest.fixture(scope="session")
def opdock_build(request: pytest.FixtureRequest) -> _Build | None:
    """The name and the library of the build under test, if any was named."""
    return getattr(request, "param", None)


@pytest.fixture(scope="session")
def opdock_shared_runtime(opdock_config: Config) -> Runtime:
    """The same runtime as `opdock_runtime`, for fixtures that serve many tests."""
    return Runtime(opdock_config)


@pytest.fixture
def opdock_runtime(
    opdock_shared_runtime: Runtime, opdock_config: Config, opdock_build: _Build | None
) -> Runtime:
    """A runtime on the config under test, with the build under test swapped in."""
    if opdock_build is None:
        opdock_shared_runtime.apply(opdock_config)
    else:
        name, library = opdock_build
        opdock_shared_runtime.apply(_with_build(opdock_config, opdock_build))
        serving = {plugin.name: plugin.build_id for plugin in opdock_shared_runtime.plugins()}
        if serving.get(name) != build_id_of(library):  # rebuilt, or swapped by a test
            opdock_shared_runtime.swap(name, library)
    return opdock_shared_runtime


def _build_number_of(item: pytest.Item) -> int | None:
    """None for a test that loads no build."""
    if "opdock_config" not in getattr(item, "fixturenames", ()):
        return None
    builds = _builds(item.config)
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return builds.index(parameters.get("opdock_build", builds[0]))


def _config_files(config: pytest.Config) -> list[str]:
    return [str(config.invocation_params.dir / path) for path in config.getoption("opdock_config")]


def _builds(config: pytest.Config) -> list[_Build]:
    builds = []
    for argument in config.getoption("opdock_plugin"):
        name, _, library = argument.partition("=")
        if not name or not library:
            raise pytest.UsageError(f"--opdock-plugin takes NAME=LIBRARY, not {argument}")
        builds.append((name, str(config.invocation_params.dir / library)))
    return builds


def _with_build(config: Config, build: _Build) -> Config:
    """A plugin that the config lists keeps its place and its options. Any other goes first."""
    name, library = build
    plugins = list(config.plugins)
    if all(plugin.name != name for plugin in plugins):
        plugins.insert(0, PluginConfig(name))
    for i, plugin in enumerate(plugins):
        if plugin.name == name:
            plugins[i] = dataclasses.replace(plugin, path=library, optional=False)
    return dataclasses.replace(config, plugins=plugins)
