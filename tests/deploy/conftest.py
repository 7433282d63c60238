import subprocess

import pytest


@pytest.fixture(scope="session")
def run_tool(pytestconfig):
    """Runs a program in the repository's root."""

    def run(*command, env=None):
        return subprocess.run(command, cwd=pytestconfig.rootpath, env=env, capture_output=True, text=True)

    return run
