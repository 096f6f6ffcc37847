"""Opt-in: AGENTSAM_TESTS_MODEL_URL is the base URL of an OpenAI-compatible server."""

import os
import shlex
import sys

import pytest

from tests.agents.bench import BUGGY
from tests.support import agentsam_json, git, make_repository

URL = os.environ.get("AGENTSAM_TESTS_MODEL_URL")
TEST = "from calc import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n"


@pytest.mark.skipif(not URL, reason="set AGENTSAM_TESTS_MODEL_URL to use a real model")
@pytest.mark.timeout(3600)
def test_a_real_model_fixes_a_one_line_bug(tmp_path):
    settings = "[agent]\ntemperature = 0\nmax_tokens = 400\nmax_turns = 8\n"
    files = {"calc.py": BUGGY, "test_calc.py": TEST, "agentsam.toml": settings}
    root = make_repository(tmp_path / "repo", files)
    model = f"openai:{os.environ.get('AGENTSAM_TESTS_MODEL', 'local')}"
    receipt = agentsam_json(
        *("run", "start", "add returns the wrong result; fix it", "--wait"),
        *("--gate", f"{shlex.quote(sys.executable)} -m pytest -q"),
        *("--model", model, "--base-url", URL),
        cwd=root,
    )
    assert receipt["work"]["stopReason"] == "accepted" and receipt["usage"]["outputTokens"] > 0
    assert (
        git(root, "diff", "--name-only", "main", receipt["work"]["result"]["branch"]) == "calc.py\n"
    )
