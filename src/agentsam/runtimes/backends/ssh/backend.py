"""Commands on an enrolled machine. Its checkout and ours are kept in step by git packs."""

from __future__ import annotations

import hashlib
import io
import os
import socket
import tarfile
from base64 import b64decode, b64encode
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentsam.contracts.errors import AgentsamError
from agentsam.runtimes.backends.backend import Call, Launch, Runtime
from agentsam.runtimes.backends.ssh.connection import Connection
from agentsam.runtimes.environments import copying
from agentsam.runtimes.environments.copying import Moves
from agentsam.runtimes.environments.neighbours import depth
from agentsam.system.project import Project
from agentsam.trees.checkout import Checkout
from agentsam.trees.paths import checked, files_among, is_direct
from agentsam.trees.snapshots import Snapshots
from agentsam.trees.survey import is_dependencies

if TYPE_CHECKING:
    from agentsam.runtimes.spec import RuntimeSpec


class Ssh(Runtime):
    has_environment = False

    def __init__(self, project: Project, spec: RuntimeSpec, checkout: Checkout) -> None:
        super().__init__(project, spec, checkout)
        assert spec.machine
        self._connection = Connection(spec.machine, checkout.folder)
        self._place: dict[str, Any] = {}
        self._there: set[str] = set()
        self._agreed = spec.start.tree
        """The tree that both checkouts last held."""
        self._running: set[Call] = set()

    @property
    def top(self) -> Path:
        return Path(self._place.get("top", self.checkout.path))

    def furnish(self, *, private: bool) -> None:
        if self._place:
            return
        root, start = self.project.root, self.spec.start
        key = hashlib.sha256(os.fsencode(f"{socket.gethostname()}:{root}")).hexdigest()[:16]
        offered = self._connection.ask("open", key=key, name=root.name)
        self._there = set(self.checkout.objects.present(offered))
        self._send(start.tree)
        self._send_history()
        self._place = self._connection.ask(
            "furnish",
            start=asdict(start),
            secrets=self.checkout.secrets,
            archive=_text(self._surroundings()),
            depth=depth(self.spec.neighbours),
        )

    def begin(self, call: Call) -> Launch:
        return self.launch(call)

    def launch(self, call: Call) -> Launch:
        self._agree()
        moves, name = Moves({self.project.root: self.top}), call.exchange.name
        self._connection.ask(
            "begin",
            name=name,
            argv=[moves.text(argument) for argument in call.argv],
            env={variable: moves.text(value) for variable, value in call.env.items()},
            files={file: _text(content) for file, content in call.files.items()},
            setup=bool(self.spec.setup),
        )
        self._running.add(call)
        return self._connection.argv([*self._place["starter"], f"{name}.socket"]), dict(os.environ)

    def interrupt(self, call: Call) -> bool:
        self._connection.ask("interrupt", name=call.exchange.name)
        return True

    def finish(self, call: Call) -> None:
        if call not in self._running:
            return
        self._running.remove(call)
        ended = self._connection.ask(
            "end", name=call.exchange.name, collect=call.collect, is_setup=call.is_setup
        )
        call.collected = {name: b64decode(content) for name, content in ended["files"].items()}
        self._agree()
        if not ended["has_started"] and not call.is_interrupted:
            message = f"No session could be opened on {self.spec.runtime} for the command."
            raise AgentsamError("runtime_unavailable", message)

    def catch_up(self) -> None:
        if self._running:
            self._agree()

    def left_behind(self) -> list[str]:
        there = self._connection.ask("left_behind") if self._place else []
        return sorted({*super().left_behind(), *there})

    def close(self) -> None:
        self._connection.close()

    def _agree(self) -> None:
        """File tools write here while commands write there; where both did, this side wins."""
        checkout = self.checkout
        taken = self._connection.ask("take", agreed=self._agreed)
        tree = ours = checkout.snapshot()
        if (theirs := taken["tree"]) != self._agreed:
            checkout.objects.unpack(b64decode(taken["pack"]), [theirs])
            self._there.add(theirs)
            snapshots = Snapshots(self.project, self.spec.keep)
            is_theirs = ours == self._agreed
            tree = theirs if is_theirs else snapshots.merge(self._agreed, ours, theirs).tree
            checkout.move_to(tree)
        # Change times tell a gate that a test was edited and put back, so they must show here.
        for path in files_among(checkout.path, map(checked, taken["touched"])):
            os.utime(checkout.path / path, follow_symlinks=False)
        self._send(tree, checkout.committed or tree)
        self._connection.ask("put", tree=tree, committed=checkout.committed)
        self._agreed = tree

    def _send(self, *trees: str) -> None:
        if missing := sorted(set(trees) - self._there):
            pack = self.checkout.objects.pack(missing, self._there)
            self._connection.ask("store", pack=_text(pack), trees=missing)
            self._there.update(missing)

    def _send_history(self) -> None:
        repositories = self.checkout.history.repositories
        settings = {folder: own.settings() for folder, own in repositories.items() if own.borrowed}
        receivers = self._connection.ask("expect_history", repositories=settings)
        for folder, receiver in receivers.items():
            repositories[folder].push(self._connection.argv(receiver))

    def _surroundings(self) -> bytes:
        """The ignored files and neighbours that can be of use on another machine, as a tar."""
        root, top, packed = self.project.root, self.checkout.path, io.BytesIO()
        places = []
        for path in self.spec.start.ignored:
            source = root / path
            if source.is_symlink() or is_dependencies(source) or not is_direct(top, path):
                continue
            if any(copying.wanted(root, top, [path])) and not copying.is_large(source):
                copying.copy(source, top / path, Moves({}))
            places.append(top / path)
        for source, place in self.parts_of_neighbours().items():
            if not (is_dependencies(source) or copying.is_large(source) or place.exists()):
                copying.copy(source, place, Moves({}))
            places.append(place)
        with tarfile.open(fileobj=packed, mode="w") as archive:
            for place in filter(os.path.lexists, places):
                archive.add(place, place.relative_to(self.checkout.folder))
        return packed.getvalue()


def _text(data: bytes) -> str:
    return b64encode(data).decode()
