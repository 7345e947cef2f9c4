"""Other compilers, as judges of generated code."""

import os
import shutil
import subprocess

import pytest


def accepts(program, *arguments, text=None):
    """The program succeeds and warns of nothing. If it is missing the test is skipped, or in CI fails."""
    if not shutil.which(program):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    done = subprocess.run([program, *map(str, arguments)], input=text, capture_output=True, text=True)
    assert done.returncode == 0 and "warning" not in (done.stdout + done.stderr).lower(), done.stdout + done.stderr
