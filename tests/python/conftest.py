import os
from pathlib import Path

import pytest

# Tests must not depend on the settings of whoever runs them. The library reads some as it loads.
for name in ("OPDOCK_CONFIG", "OPDOCK_VERBOSE"):
    os.environ.pop(name, None)

import opdock  # noqa: E402


@pytest.fixture(scope="session")
def runtime():
    return opdock.Runtime(opdock.Config.bundled("portable"))


@pytest.fixture
def scope(runtime):
    return opdock.Scope(runtime)


@pytest.fixture(scope="session")
def tagger():
    """The path of a build of tests/plugins/tagger.cc."""
    build = Path(os.environ.get("OPDOCK_BUILD_DIR", Path(__file__).parents[2] / "build"))
    return lambda name: build / "tests" / "plugins" / f"tagger-{name}.so"
