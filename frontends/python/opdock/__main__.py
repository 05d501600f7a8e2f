"""Starts the `opdock` program that the package carries."""

import os
import signal
import sys
from typing import NoReturn


def main() -> NoReturn:
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # by Python, which the program would inherit
        signal.signal(ignored, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), "bin", "opdock"), ["opdock", *sys.argv[1:]])


if __name__ == "__main__":
    main()
