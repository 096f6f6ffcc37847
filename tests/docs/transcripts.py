"""Follows a page as its reader would: saves the files that it shows and runs its commands.

A code block that opens with a comment such as `# prices.py` is a file. In a `console` block, a line
that opens with `$ ` is a command, and the lines below it are its standard output.

When output changes, `python -m tests.docs.transcripts` writes the new output into the pages.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
PAGES = ("start/tutorial.md", "guides/durable-workflow.md")
_WAITING = 3
_VARYING = {
    r"arun_[0-9a-f-]{36}": "RUN",
    r"\b[0-9a-f]{7,12}\b": "ID",
    r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d": "DATE",
    r"\b[\d.]+ (?:s|min)\b": "TIME",
    r", TIME of it asleep": "",
    r"\b([1-9]) of \1 planted faults?": "ALL FAULTS",  # a slow machine plants fewer
}


def steady(text):
    """Without the ids and times that differ from one reader to the next."""
    for pattern, name in _VARYING.items():
        text = re.sub(pattern, name, text)
    return text


class Reader:
    def __init__(self, home):
        self.home = self.folder = home
        self.environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "GIT_AUTHOR_NAME": "Test",
            "GIT_COMMITTER_NAME": "Test",
            "EMAIL": "test@example.invalid",
        }

    def follow(self, page):
        """The page, with the output that its commands really give."""
        return re.sub(r"(?ms)^```(\w+)\n(.*?)^```$", self._block, page)

    def _block(self, block):
        language, text = block.groups()
        if file := re.match(r"# (\w+\.\w+)\n", text):
            (self.folder / file[1]).write_text(text[file.end() :])
        elif language == "console":
            commands = re.findall(r"(?m)^\$ (.*)", text)
            text = "".join(f"$ {command}\n{self._run(command)}" for command in commands)
        return f"```{language}\n{text}```"

    def _run(self, command):
        if command.startswith("cd "):
            self.folder /= command.removeprefix("cd ")
            return ""
        done = subprocess.run(
            command,
            shell=True,
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode in (0, _WAITING), f"{command}\n{done.stdout}\n{done.stderr}"
        return done.stdout.replace(str(self.home), "~")


if __name__ == "__main__":
    for name in PAGES:
        shown = (DOCS / name).read_text()
        with tempfile.TemporaryDirectory() as home:
            real = Reader(Path(home).resolve()).follow(shown)
        if steady(real) != steady(shown):
            (DOCS / name).write_text(real)
