"""Commands on this machine with no isolation, beside a copy of the ignored environment."""

import os
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from agentsam.runtimes.backends.backend import Call, Launch, Runtime
from agentsam.runtimes.environments import caches, copying, own_code
from agentsam.runtimes.environments.copying import Moves
from agentsam.runtimes.environments.interpreters import Interpreters
from agentsam.runtimes.environments.neighbours import is_private
from agentsam.runtimes.environments.toolchains import SYSTEM
from agentsam.trees.survey import is_build_cache, is_dependencies


class Local(Runtime):
    facts: ClassVar = {"substrate": "host", "lifecycle": "persistent"}
    _moves: Moves | None = None
    _first_on_path = ""

    @property
    def top(self) -> Path:
        return self.checkout.path

    def furnish(self, *, private: bool) -> None:
        if self._moves:
            return
        root, top = self.project.root, self.top
        copies: dict[Path, Path] = {}
        for path in copying.wanted(root, top, self.spec.start.ignored):
            source = (root / path).resolve()
            if source != root / path and source.is_relative_to(root):
                copying.link(top / source.relative_to(root), top / path)
            elif source in copies:
                copying.link(copies[source], top / path)
            elif is_dependencies(root / path) or self._has_room_for(source, top / path):
                copies[source] = top / path
        for neighbour in self.neighbours():
            place = Path(os.path.normpath(top / os.path.relpath(neighbour, root)))
            for part in neighbour.iterdir():
                is_wanted = part.exists() and not (is_private(part.name) or is_build_cache(part))
                if is_wanted and self._has_room_for(part, place / part.name):
                    copies[part] = place / part.name
        interpreters = Interpreters(root, self.spec)
        outside = interpreters.outside()
        virtual = [prefix for prefix in outside if os.path.exists(prefix / "pyvenv.cfg")]
        holding = (Path(copy.packages).parents[2].resolve() for copy in self.spec.installed)
        also = [p for p in holding if (p / "pyvenv.cfg").exists() and not p.is_relative_to(root)]
        for number, prefix in enumerate((*virtual, *also)):
            copies.setdefault(prefix, self.checkout.folder / f"environment-{number}")
        moves = Moves(dict.fromkeys((root, *interpreters.aliases()), top) | copies)
        for source, target in copies.items():
            copying.copy(source, target, moves)
        self._cut_links(copies, moves)
        for copy in self.spec.installed:
            packages = Path(moves.path(os.path.realpath(copy.packages)))
            if packages.is_relative_to(self.checkout.folder) and packages.is_dir():
                own_code.add_finder(packages, copy, top, is_whole=True)
        stand_in = self.checkout.folder / "python"
        if outside != virtual and interpreters.stand_in(stand_in, moves):
            self._first_on_path = f"{stand_in}/bin{os.pathsep}"
        self._moves = moves

    def _has_room_for(self, source: Path, place: Path) -> bool:
        """A link is never the way out: through it, `rm -r data/*` would empty the user's folder."""
        folder = self.checkout.folder
        if not folder.is_relative_to(source) and not copying.is_too_large(source, folder):
            return True
        self.notes.append(
            f"{os.path.relpath(place, self.top)} is not in this workspace: {self.spec.runtime}"
            f" copies at most {copying.MOST_COPIED_BYTES >> 30} GiB of an ignored folder. The"
            " sandbox shows one of any size."
        )
        return False

    def _cut_links(self, copies: dict[Path, Path], moves: Moves) -> None:
        """Links in the copies that lead to the user's other files get copies of those."""
        made = dict(copies)
        pending = list(copies.values())
        while pending:
            if is_dependencies(folder := pending.pop()):
                continue
            for place, target in list(copying.links_out_of(folder, self.checkout.folder)):
                # A program finds its libraries from where it really is.
                is_program = target.is_file() and os.access(target, os.X_OK)
                if is_program or any(map(target.is_relative_to, SYSTEM)):
                    continue
                place.unlink()
                if target in made:
                    copying.link(made[target], place)
                elif self._has_room_for(target, place):
                    copying.copy(target, place, moves)
                    made[target] = place
                    pending.append(place)

    def launch(self, call: Call) -> Launch:
        assert self._moves
        move = self._moves.text
        variables = {name: move(value) for name, value in self.spec.host_variables().items()}
        variables["PATH"] = self._first_on_path + variables["PATH"]
        # Inherited settings that merely live in the repository's folder have no copy.
        variables |= {name: os.environ[name] for name in ("HOME", "TMPDIR") if name in os.environ}
        variables |= caches.build_variables(variables, self.top, self.scratch_folder)
        # A command may arrive in a variable, and name the repository there.
        given = {n: v if n in self.spec.secrets else move(v) for n, v in call.env.items()}
        variables = self.activated(variables) | replace(call, env=given).variables(call.exchange)
        return list(map(move, call.argv)), variables
