"""Merkle digests, version 1."""

import json
from collections.abc import Callable, Mapping
from hashlib import sha256

MAX_DEPTH = 256
Node = tuple[str, str]
"""A kind and a digest."""
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def digest(kind: str, payload: bytes) -> str:
    hasher = sha256(f"agentsam-merkle:{kind}:v1\0".encode())
    hasher.update(payload)
    return f"sha256:{hasher.hexdigest()}"


def revise(
    listing_of: Callable[[str], str | None], leaves: Mapping[str, Node | None]
) -> tuple[str, dict[str, str | None]]:
    """The root once these leaves are set or removed, and the new listing of each folder above them.

    A listing is the text that a folder's digest is taken of. An empty folder has none.
    """
    folders: dict[str, dict[str, Node]] = {}

    def children(folder: str) -> dict[str, Node]:
        if folder not in folders:
            rows = json.loads(listing_of(folder) or "[]")
            folders[folder] = {name: (kind, leaf) for name, kind, leaf in rows}
            children(folder.rpartition("/")[0])
        return folders[folder]

    children("")
    for path, node in leaves.items():
        folder, _, name = path.rpartition("/")
        if node:
            children(folder)[name] = node
        elif children(folder).get(name, ("directory",))[0] != "directory":
            del folders[folder][name]
    listings: dict[str, str | None] = {}
    for folder in sorted(folders, key=len, reverse=True):
        # Code points sort as their UTF-8 bytes do.
        listing = _encode(sorted((name, *node) for name, node in folders[folder].items()))
        listings[folder] = listing if folders[folder] else None
        whole = digest("directory", listing.encode())
        parent, _, name = folder.rpartition("/")
        if folder and folders[folder]:
            folders[parent][name] = "directory", whole
        elif folders[parent].get(name, ("",))[0] == "directory":  # a file may have taken its name
            del folders[parent][name]
    return whole, listings
