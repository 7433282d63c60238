import os
import subprocess
import sys

from logitd.jobs.schemas import TITANIC
from tests.support.service import Service

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_schemathesis_finds_no_server_error_and_no_reply_off_its_schema(tmp_path):
    """Set FUZZ_EXAMPLES for a longer search."""
    with Service(tmp_path / "data", max_job_seconds=20) as service:
        service.api.train(**TITANIC)
        examples = os.environ.get("FUZZ_EXAMPLES", "10")
        command = [
            sys.executable,
            "-m",
            "schemathesis.cli",
            "run",
            f"{service.url}/openapi.json",
            "--checks",
            CHECKS,
        ]
        command += [
            "--phases",
            "examples,coverage,fuzzing",
            "--max-examples",
            examples,
            "--seed",
            "0",
            "--no-color",
        ]
        command += ["--suppress-health-check", "all", "--request-timeout", "90"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout.partition("WARNINGS")[0] + result.stderr
        assert '"level": "error"' not in service.log
