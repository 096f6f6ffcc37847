"""Opt-in: AGENTSAM_TESTS_MODEL_URL is the base URL of an OpenAI-compatible server."""

import json
import os
import subprocess
import sys

import pytest

from tests.agents.sample import BUGGY
from tests.support import AGENTSAM, make_repository

URL = os.environ.get("AGENTSAM_TESTS_MODEL_URL")
# Not a test file, because a very small model breaks that file and never mends it.
GATE = "python -c 'import calc; assert calc.add(2, 3) == 5'"


@pytest.mark.skipif(not URL, reason="set AGENTSAM_TESTS_MODEL_URL to use a real model")
@pytest.mark.timeout(3600)
def test_a_real_model_edits_and_is_accepted_only_if_it_is_right(tmp_path):
    """A weak model may well fail at the task, and that is no fault of ours."""
    settings = "[agent]\ntemperature = 0\nmax_tokens = 400\nmax_turns = 2\n"
    # Offered every tool, a very small model runs the gate again and again, and edits nothing.
    settings += 'tools = ["edit_file"]\n'
    files = {"calc.py": BUGGY, "agentsam.toml": settings}
    root = make_repository(tmp_path / "repo", files)
    model = f"openai:{os.environ.get('AGENTSAM_TESTS_MODEL', 'local')}"
    env = {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    done = subprocess.run(
        [
            *AGENTSAM,
            "run",
            "start",
            "add returns the wrong result; fix it",
            "--wait",
            "--max-revisions=0",
            "--gate",
            GATE,
            "--model",
            model,
            "--base-url",
            URL,
            "--json",
        ],
        capture_output=True,
        cwd=root,
        env=env,
    )
    receipt = json.loads(done.stdout)
    assert receipt["usage"]["outputTokens"] > 0 and receipt["usage"]["toolCalls"] > 0
    patch = subprocess.check_output([*AGENTSAM, "run", "diff", "last"], cwd=root)
    subprocess.run(["git", "apply", "--allow-empty"], input=patch, cwd=root, check=True)
    is_right = subprocess.run(GATE, shell=True, cwd=root, env=os.environ | env).returncode == 0
    assert receipt["work"]["stopReason"] == ("accepted" if is_right else "revision_limit")
