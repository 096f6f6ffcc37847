"""Opening what `record` has stored: a repository, and for PostgreSQL a dump of the store."""

import contextlib
import os
import tarfile
from pathlib import Path

import apsw
import psycopg
import pytest

from tests.support.postgres import shared_server

FOLDER = Path("/tmp/agentsam-stored")
"""Stores hold absolute paths, so all are recorded here."""
PROJECT = FOLDER / "project"
HOSTNAME = "stored"
DUMP = ".git/store.sql"


def archives(folder):
    return [
        pytest.param(path, id=path.name, marks=pytest.mark.slow if "postgres" in path.name else ())
        for path in sorted(folder.iterdir())
    ]


@contextlib.contextmanager
def restored(archive, root, monkeypatch):
    """Makes it the current project, as if it had always been at `root`."""
    with tarfile.open(archive) as packed:
        packed.extractall(root, filter="data")
    monkeypatch.chdir(root)
    # Runs name scripts, pollers' folders and the project, which are not where they were.
    move = (
        f"UPDATE runs SET input = replace(input, '{PROJECT}', '{root}'),"
        f" needs = replace(needs, '{HOSTNAME}:{PROJECT}', '{os.uname().nodename}:{root}')"
    )
    if not (root / DUMP).exists():
        (file,) = root.rglob("runs.db")
        with contextlib.closing(apsw.Connection(str(file))) as store:
            store.execute(move)
        yield root
        return
    with shared_server().lending() as new_database:
        url = new_database()
        with psycopg.connect(url) as store:
            store.execute((root / DUMP).read_bytes())
            store.execute(f"SET search_path = agentsam; {move}")
        monkeypatch.setenv("AGENTSAM_DATABASE_URL", url)
        yield root
