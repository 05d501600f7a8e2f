"""Passes opdock's log lines to the `logging` module."""

import atexit

from opdock import _core


def use_logging(enabled: bool = True) -> None:
    """Sends log lines to the logger "opdock" instead of standard error, or back."""
    atexit.unregister(_core.forward_log)
    if enabled:
        atexit.register(_core.forward_log, False)
    _core.forward_log(enabled)


def emit(level: int, line: str) -> None:
    import logging

    levels = (logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR)  # as opdock::LogLevel
    logging.getLogger("opdock").log(levels[level], "%s", line)
