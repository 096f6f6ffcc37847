"""Merkle digests, version 1."""

import json
from collections.abc import Iterable
from hashlib import sha256

MAX_DEPTH = 256
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def digest(kind: str, payload: bytes) -> str:
    hasher = sha256(f"agentsam-merkle:{kind}:v1\0".encode())
    hasher.update(payload)
    return f"sha256:{hasher.hexdigest()}"


def root(leaves: Iterable[tuple[str, str, str]]) -> str:
    """The digest of the folder that holds these (path, kind, digest) leaves."""
    folders: dict[str, list[tuple[str, str, str]]] = {"": []}
    for path, kind, leaf in leaves:
        folder, _, name = path.rpartition("/")
        ancestor = folder
        while ancestor not in folders:
            folders[ancestor] = []
            ancestor = ancestor.rpartition("/")[0]
        folders[folder].append((name, kind, leaf))
    for folder in sorted(folders, key=len, reverse=True)[:-1]:
        parent, _, name = folder.rpartition("/")
        folders[parent].append((name, "directory", _directory(folders[folder])))
    return _directory(folders[""])


def _directory(children: list[tuple[str, str, str]]) -> str:
    # Code points sort as their UTF-8 bytes do.
    return digest("directory", _encode(sorted(children)).encode())
