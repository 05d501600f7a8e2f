"""Running pytest's tests in a child process, and passing their reports on.

The child is pytest again, with the same arguments, so it collects the same tests. It is sent the
ids of those to run, and sends back each report as pytest serializes them.
"""

import os
import signal
import subprocess
import sys
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import NoReturn

import pytest

# The child's socket, the number of its build, and the pid of the pytest that started it.
_VARIABLE = "OPDOCK_PYTEST_CHILD"


def build_number() -> int | None:
    """That of the build under test, if this process is such a child."""
    words = os.environ.get(_VARIABLE, "").split()
    return int(words[1]) if words and int(words[2]) == os.getppid() else None


def run(session: pytest.Session, items: list[pytest.Item], build: int | None) -> None:
    """Runs the tests of one build in children, or those of none in this process."""
    if build is None:
        for item, following in zip(items, [*items[1:], None], strict=True):
            session.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
            _stop_if_asked(session)
        return
    pending = items[::-1]
    while pending:
        _run_child(session, pending, build)
        _stop_if_asked(session)


def serve(session: pytest.Session) -> NoReturn:
    """The child's part. It leaves summaries, caches and files of results to the parent."""
    config = session.config
    parent = Connection(int(os.environ[_VARIABLE].split()[0]))
    os.set_inheritable(parent.fileno(), False)

    class Forwarder:
        def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
            sys.stdout.flush()
            parent.send(config.hook.pytest_report_to_serializable(config=config, report=report))

    config.pluginmanager.register(Forwarder())
    collected = {item.nodeid: item for item in session.items}
    items = [collected[name] for name in parent.recv()]
    for item, following in zip(items, [*items[1:], None], strict=True):
        config.hook.pytest_runtest_protocol(item=item, nextitem=following)
    sys.stdout.flush()
    os._exit(0)


def _stop_if_asked(session: pytest.Session) -> None:
    if session.shouldfail:
        raise session.Failed(session.shouldfail)
    if session.shouldstop:
        raise session.Interrupted(session.shouldstop)


def _run_child(session: pytest.Session, pending: list[pytest.Item], build: int) -> None:
    """Takes tests from the end of `pending`, until it is empty or the child has died in one."""
    config = session.config
    ours, theirs = Pipe()
    with ours:
        command = [sys.executable, "-m", "pytest", *config.invocation_params.args]
        variables = {
            _VARIABLE: f"{theirs.fileno()} {build} {os.getpid()}",
            "PYTHONPATH": os.pathsep.join(sys.path),
        }
        with theirs:
            child = subprocess.Popen(
                command,
                cwd=config.invocation_params.dir,
                env=os.environ | variables,
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
        try:
            names = [item.nodeid for item in reversed(pending)]
            while pending and _relay_test(pending.pop(), child, ours, names):
                names = []
                _stop_if_asked(session)
        finally:
            child.kill()
            child.wait()


def _relay_test(
    item: pytest.Item, child: "subprocess.Popen[bytes]", channel: Connection, names: list[str]
) -> bool:
    """Sends the ids of tests, if any, and logs this one's reports. Says whether the child lives."""
    hook = item.config.hook
    timeout = item.config.getoption("opdock_timeout")
    hook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    fate = None
    try:
        if names:
            channel.send(names)
        while channel.poll(timeout):
            report = hook.pytest_report_from_serializable(config=item.config, data=channel.recv())
            hook.pytest_runtest_logreport(report=report)
            if report.when == "teardown":
                break
        else:
            fate = f"hung for {timeout:g} s"
    except (EOFError, OSError):
        status = child.wait()
        fate = f"crashed ({signal.strsignal(-status)})" if status < 0 else f"exited with {status}"
    if fate is not None:
        message = f"the process of this build {fate}"
        failure = pytest.TestReport(item.nodeid, item.location, {}, "failed", message, "call")
        hook.pytest_runtest_logreport(report=failure)
        end = pytest.TestReport(item.nodeid, item.location, {}, "passed", None, "teardown")
        hook.pytest_runtest_logreport(report=end)
    hook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return fate is None
