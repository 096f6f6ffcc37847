"""A process that keeps something alive elsewhere for as long as its input is open.

It has no supervisor: when we die it must live just long enough to tell the other side.
"""

import contextlib
import subprocess
import tempfile
from collections.abc import Sequence

from agentsam.contracts.errors import AgentsamError

_CLOSING_SECONDS = 30


class Lifeline:
    def __init__(self, argv: Sequence[str]) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self._process = subprocess.Popen(
                argv,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                cwd="/",
                start_new_session=True,
            )
        except OSError as error:
            self._errors.close()
            message = f"{argv[0]} cannot be started: {error.strerror}."
            raise AgentsamError("runtime_unavailable", message) from None

    def write_line(self, line: bytes) -> None:
        """A process that has ended is noticed by the next read."""
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(line + b"\n")
            self._process.stdin.flush()

    def read_line(self) -> bytes:
        """Empty once the process has ended."""
        assert self._process.stdout
        return self._process.stdout.readline()

    def last_words(self) -> str:
        self._end()
        self._errors.seek(0)
        lines = self._errors.read().decode(errors="replace").strip().splitlines()
        return lines[-1] if lines else f"it exited with status {self._process.returncode}."

    def close(self) -> None:
        assert self._process.stdout
        self._end()
        self._process.stdout.close()
        self._errors.close()

    def _end(self) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.close()
        try:
            self._process.wait(_CLOSING_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
