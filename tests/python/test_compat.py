"""A program that follows the docs of a release keeps working."""

import subprocess
import sys
from pathlib import Path

RELEASE = Path(__file__).parents[1] / "compat" / "v0.1"


def test_the_programs_of_release_0_1_run(tmp_path, tagger):
    command = [sys.executable, RELEASE / "client.py", tagger("ONE"), tagger("TWO")]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert output.splitlines() == [
        "slope 2.0",
        "y [[9. 9.]]",
        "y [4.]",
        "y [16.]",
        "refused True True",
    ]
