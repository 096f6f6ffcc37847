"""Schemathesis sends valid and invalid requests to every route in the OpenAPI document."""

import json
import os
import subprocess
import sys

import pytest

from agentsam.contracts.requests import TaskRequest
from agentsam.control.local import LocalControl
from tests.support.server import TOKEN

# For a deeper search: AGENTSAM_TESTS_SCHEMATHESIS="--max-examples 100".
OPTIONS = os.environ.get(
    "AGENTSAM_TESTS_SCHEMATHESIS", "--phases fuzzing --max-examples 3 --seed 1"
)
# Most requests name a run that exists, or they would all end at a 404.
SETTINGS = """
[dictionaries.runs]
values = {runs}

[parameters]
"path.run_id" = {{ dictionary = "runs", probability = 0.9 }}
"""


@pytest.mark.slow
def test_no_request_ends_in_a_server_error(serve, tmp_path):
    """The server has no worker from here on, so nothing that is generated is ever executed."""
    server = serve()
    runs = [server.app.start(name) for name in ("ship", "ask", "listen", "fail")]
    runs.append(LocalControl(server.app).start(TaskRequest(objective="Mend", approve=True)))
    server.work()
    (tmp_path / "schemathesis.toml").write_text(SETTINGS.format(runs=json.dumps(runs)))
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
    command += ["--header", f"Authorization: Bearer {TOKEN}", "--checks", "not_a_server_error"]
    command += ["--exclude-tag", "streams", "--request-timeout", "100", *OPTIONS.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    print(done.stdout)
    assert (done.returncode, "passed" in done.stdout) == (0, True), done.stdout + done.stderr
