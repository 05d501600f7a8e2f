"""Runs a test once for each config and each plugin build named on pytest's command line."""

import dataclasses
import os

import pytest

from opdock import Config, PluginConfig, Runtime, build_id_of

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


def pytest_configure(config: pytest.Config) -> None:
    for path in _config_files(config) + [library for _, library in _builds(config)]:
        if not os.path.isfile(path):
            raise pytest.UsageError(f"opdock: there is no file {path}")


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
    """The config under test, with the first build of each plugin that was named."""
    path = getattr(request, "param", None)
    config = Config.from_file(path) if path else Config.from_environment()
    for build in reversed(_builds(request.config)):
        config = _with_build(config, build)
    return config


@pytest.fixture(scope="session")
def opdock_build(request: pytest.FixtureRequest) -> _Build | None:
    """The name and the library of the build under test, if any was named."""
    return getattr(request, "param", None)


@pytest.fixture(scope="session")
def opdock_shared_runtime(opdock_config: Config) -> Runtime:
    """The same runtime as `opdock_runtime`, for fixtures whose models outlast a swap."""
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
