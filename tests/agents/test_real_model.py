"""Opt-in: AGENTSAM_TESTS_MODEL_URL is the base URL of an OpenAI-compatible server."""

import os
import sys

import pytest

from tests.agents.sample import BUGGY
from tests.support import agentsam_json, git, make_repository

URL = os.environ.get("AGENTSAM_TESTS_MODEL_URL")
# Not a test file, because a very small model breaks that file and never mends it.
GATE = "python -c 'import calc; assert calc.add(2, 3) == 5'"


@pytest.mark.skipif(not URL, reason="set AGENTSAM_TESTS_MODEL_URL to use a real model")
@pytest.mark.timeout(3600)
def test_a_real_model_fixes_a_one_line_bug(tmp_path):
    settings = "[agent]\ntemperature = 0\nmax_tokens = 400\nmax_turns = 8\n"
    # Offered every tool, a very small model runs the gate again and again, and edits nothing.
    settings += 'tools = ["edit_file"]\n'
    files = {"calc.py": BUGGY, "agentsam.toml": settings}
    root = make_repository(tmp_path / "repo", files)
    model = f"openai:{os.environ.get('AGENTSAM_TESTS_MODEL', 'local')}"
    receipt = agentsam_json(
        "run",
        "start",
        "add returns the wrong result; fix it",
        "--wait",
        "--gate",
        GATE,
        "--model",
        model,
        "--base-url",
        URL,
        cwd=root,
        env={"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"},
    )
    assert receipt["work"]["stopReason"] == "accepted" and receipt["usage"]["outputTokens"] > 0
    assert (
        git(root, "diff", "--name-only", "main", receipt["work"]["result"]["branch"]) == "calc.py\n"
    )
