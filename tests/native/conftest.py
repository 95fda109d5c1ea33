import shutil
import subprocess

import pytest


@pytest.fixture(scope="session")
def cc():
    """Run the system's C compiler, as users do, with warnings as errors."""
    if not shutil.which("cc"):
        pytest.skip("There is no C compiler.")

    def run(*words):
        done = subprocess.run(["cc", "-Wall", "-Werror", *words], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    return run
