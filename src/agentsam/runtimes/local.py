"""Commands on this machine with no isolation, beside a copy of the ignored environment."""

import os
from pathlib import Path

from agentsam.runtimes import environment
from agentsam.runtimes.environment import Moves
from agentsam.runtimes.runtime import Call, Launch, Runtime
from agentsam.runtimes.survey import is_dependencies


class Local(Runtime):
    _moves: Moves | None = None

    def furnish(self, *, private: bool) -> None:
        if self._moves:
            return
        root, top = self.project.root, self.checkout.path
        copies: dict[Path, Path] = {}
        for path in environment.wanted(root, top, self.site.start.ignored):
            source = (root / path).resolve()
            if source != root / path and source.is_relative_to(root):
                environment.link(top / source.relative_to(root), top / path)
            elif is_dependencies(root / path) or not environment.is_large(source):
                copies[source] = top / path
            else:
                environment.link(source, top / path)
        for number, prefix in enumerate(self._outside_environments()):
            copies.setdefault(prefix, self.checkout.folder / f"environment-{number}")
        moves = Moves({root: top} | copies)
        for source, target in copies.items():
            environment.copy(source, target, moves)
        self._moves = moves

    def launch(self, call: Call) -> Launch:
        assert self._moves
        variables = {n: self._moves.text(value) for n, value in self.site.host_variables().items()}
        # Inherited settings that merely live in the repository's folder have no copy.
        variables |= {name: os.environ[name] for name in ("HOME", "TMPDIR") if name in os.environ}
        variables = self.activated(variables, self.checkout.path) | call.variables(call.exchange)
        return [self._moves.text(argument) for argument in call.argv], variables

    def _outside_environments(self) -> list[Path]:
        """Virtual environments kept elsewhere, as Poetry's are, with this project installed."""
        prefixes = [Path(folder).parent for folder in self.site.path.split(os.pathsep)]
        return [
            prefix
            for prefix in dict.fromkeys((*prefixes, Path(self.site.virtual_env or "/")))
            if prefix.is_absolute()
            and not prefix.is_relative_to(self.project.root)
            and os.path.exists(prefix / "pyvenv.cfg")
            and environment.points_into(prefix, self.project.root)
        ]
