"""Commands on this machine with no isolation, beside a copy of the ignored environment."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from agentsam.runtimes.backends.backend import Call, Launch, Runtime
from agentsam.runtimes.environments import caches, copying, own_code
from agentsam.runtimes.environments.copying import Moves
from agentsam.runtimes.environments.interpreters import Interpreters
from agentsam.runtimes.environments.toolchains import SYSTEM
from agentsam.trees.paths import is_direct
from agentsam.trees.survey import is_dependencies


class Local(Runtime):
    facts: ClassVar = {"substrate": "host", "lifecycle": "persistent"}
    _moves: Moves | None = None
    _first_on_path = ""
    _sources: Sequence[str] = ()

    @property
    def top(self) -> Path:
        return self.checkout.path

    def furnish(self, *, private: bool) -> None:
        self._moves = self._moves or self._copy_environment()
        self._redirect_links()

    def _copy_environment(self) -> Moves:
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
        for part, place in self.parts_of_neighbours().items():
            if self._has_room_for(part, place):
                copies[part] = place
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
        for target in copies.values():
            self._cut_links(target, moves)
        for copy in self.spec.installed:
            packages = Path(moves.path(os.path.realpath(copy.packages)))
            if packages.is_relative_to(self.checkout.folder) and packages.is_dir():
                own_code.add_finder(packages, copy, top, is_whole=True)
        stand_in = self.checkout.folder / "python"
        if outside != virtual and interpreters.stand_in(stand_in, moves):
            self._first_on_path = f"{stand_in}/bin{os.pathsep}"
        # For a command that names such an installation's interpreter by its full path.
        shared = [prefix for prefix in outside if prefix not in virtual]
        self._sources = [moves.path(str(path)) for path in interpreters.sources(shared)]
        return moves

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

    def _cut_links(self, folder: Path, moves: Moves) -> None:
        """Links in a copy that lead to the user's other files get copies of those."""
        if not is_dependencies(folder):
            for place, target in list(copying.links_out_of(folder, self.checkout.folder)):
                if stand_in := self._stand_in_for(target, place, moves):
                    place.unlink()
                    place.symlink_to(stand_in)

    def _redirect_links(self) -> None:
        """The same for the tree's own links. A restore puts them back as they were."""
        assert self._moves
        for path in self.checkout.start_links:
            place, users = self.top / path, self.project.root / path
            if not (is_direct(self.top, path) and place.is_symlink() and users.is_symlink()):
                continue
            stays = Path(os.path.realpath(place)).is_relative_to(self.top)
            if not stays and place.readlink() == users.readlink():
                target = Path(os.path.realpath(users))
                if stand_in := self._stand_in_for(target, place, self._moves):
                    self.checkout.redirect(path, stand_in)

    def _stand_in_for(self, target: Path, place: Path, moves: Moves) -> Path | None:
        """What a link should lead to instead. None if it may stay."""
        if (moved := Path(moves.path(str(target)))) != target:
            return moved
        # A program finds its libraries from where it really is.
        is_program = target.is_file() and os.access(target, os.X_OK)
        is_system = any(map(target.is_relative_to, SYSTEM))
        if self.is_isolated or is_program or is_system or not (target.is_file() or target.is_dir()):
            return None
        if target not in self._stand_ins:
            copy = self.checkout.folder / f"linked-{len(self._stand_ins)}" / target.name
            self._stand_ins[target] = copy
            if self._has_room_for(target, place):
                copying.copy(target, copy, moves)
                self._cut_links(copy, moves)
        return self._stand_ins[target]

    @cached_property
    def _stand_ins(self) -> dict[Path, Path]:
        return {}

    def launch(self, call: Call) -> Launch:
        assert self._moves
        move = self._moves.text
        variables = {name: move(value) for name, value in self.spec.host_variables().items()}
        variables["PATH"] = self._first_on_path + variables["PATH"]
        if self._sources:
            inherited = filter(None, [variables.get("PYTHONPATH")])
            variables["PYTHONPATH"] = os.pathsep.join([*inherited, *self._sources])
        # Inherited settings that merely live in the repository's folder have no copy.
        variables |= {name: os.environ[name] for name in ("HOME", "TMPDIR") if name in os.environ}
        variables |= caches.build_variables(variables, self.top, self.scratch_folder)
        # A command may arrive in a variable, and name the repository there.
        given = {n: v if n in self.spec.secrets else move(v) for n, v in call.env.items()}
        variables = self.activated(variables) | replace(call, env=given).variables(call.exchange)
        return list(map(move, call.argv)), variables
