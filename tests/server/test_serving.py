"""`agentsam serve` and `agentsam token`, in real processes."""

import contextlib
import os
import re
import subprocess

import httpx
import pytest

from tests.support import AGENTSAM, agentsam, agentsam_json, free_port


@contextlib.contextmanager
def serving(root, *flags, **env):
    """Yields what the server has printed by the time that it is ready."""
    command = [*AGENTSAM, "serve", *map(str, flags)]
    with subprocess.Popen(
        command, cwd=root, env=os.environ | env, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            printed = ""
            while "Serving on" not in printed:
                printed += (line := process.stdout.readline())
                assert line, "the server ended"
            yield printed
        finally:
            process.terminate()
    assert process.returncode == 0


@pytest.mark.slow
def test_a_first_token_is_shown_once_and_a_watcher_rides_out_a_restart(root, tmp_path):
    port = free_port()
    with serving(root, "--port", port, "--no-worker") as printed:
        token, url = re.search(r"(asam_\S+)\nServing on (\S+)", printed).groups()
        assert url == f"http://127.0.0.1:{port}"
        env = {"AGENTSAM_CONTROL_PLANE_TOKEN": token}
        # The agent fails if it can see the operator's token.
        agent = 'test -z "$AGENTSAM_CONTROL_PLANE_TOKEN" && sed -i s/-/+/ calc.py'
        flags = "Mend", "--agent-command", agent, "--url", url
        left = agentsam("run", "start", *flags, cwd=tmp_path, env=env, status=3)
        assert "no worker is alive" in left.stdout and f"--url {url}" in left.stdout
        assert "Cannot listen on" in agentsam("serve", "--port", port, cwd=root, status=2).stderr
        watcher = subprocess.Popen(
            [*AGENTSAM, "run", "watch", left.stderr.split()[1], "--url", url],
            cwd=tmp_path,
            env=os.environ | env,
            stderr=subprocess.PIPE,
            text=True,
        )
        assert any("no worker is alive" in line for line in watcher.stderr)

    with watcher, serving(root, "--port", port, AGENTSAM_CONTROL_PLANE_TOKEN="given") as printed:
        assert "asam_" not in printed
        assert watcher.wait() == 0

        def status(token):
            headers = {"Authorization": f"Bearer {token}"}
            return httpx.get(f"{url}/health", headers=headers, trust_env=False).status_code

        made = agentsam_json("token", "create", "ci", "--scope", "Operate,approve", cwd=root)
        assert made["scopes"] == ["read", "operate", "approve"]
        agentsam("token", "revoke", "operator", cwd=root)
        assert (status(made["token"]), status("given"), status(token)) == (200, 200, 401)
    assert not (tmp_path / ".agentsam").exists()
