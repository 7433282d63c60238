import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def run_tool(pytestconfig):
    """Runs a program in the repository's root. If it is not installed the test is skipped, except in CI."""
    root = pytestconfig.rootpath
    path = os.pathsep.join([str(Path(sys.executable).parent), str(root / ".tools/bin"), os.environ["PATH"]])

    def run(name, *arguments, env=None):
        program = shutil.which(name, path=path)
        if program is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
        return subprocess.run([program, *arguments], cwd=root, env=env, capture_output=True, text=True)

    return run
