"""A real agent, in a network namespace that holds nothing but a mock of its provider."""

import json
import sys
from pathlib import Path

from agentsam.agents.external.programs import PROGRAMS
from tests.support import require_program

PORT = 8099
URL = f"http://127.0.0.1:{PORT}"


class MockedAgent:
    """Use it with the `home` fixture. Each start of the agent gets the replies from the first."""

    def __init__(self, name, folder):
        self._script = folder / "replies"
        known = PROGRAMS[name]
        offline = [
            require_program("bwrap"),
            "--dev-bind",
            "/",
            "/",
            "--unshare-net",
            sys.executable,
        ]
        mock = [Path(__file__).with_name("offline.py"), self._script, PORT]
        command = [*offline, *mock, require_program(known.command[0]), *known.command[1:]]
        self.settings = (
            f"[agent.programs.{name}]\nprotocol = '{known.protocol}'\nreads = {known.reads}\n"
            f"command = {json.dumps(list(map(str, command)))}\n"
        )

    def will_get(self, *replies):
        self._script.write_text(json.dumps(replies))

    def last_request(self):
        return json.dumps(json.loads(Path(f"{self._script}.requests").read_text())[-1])
