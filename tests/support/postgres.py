"""A PostgreSQL server of the tests' own, on loopback.

`shared_server().new_database()` is the URL of an empty database. A test that stops the server
makes its own, with `with Postgres() as server`.
"""

import atexit
import contextlib
import functools
import glob
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support import eventually, free_port, lack, require_program

INSTALLED_BY_CI = "/opt/agentsam-tests/bin"
# Its input ends with this process, so a test run that is killed leaves no server behind.
_JANITOR = """read _; exec >/dev/null 2>&1
kill -QUIT "$(head -n 1 "$0/data/postmaster.pid")" && sleep 1; rm -rf "$0"
"""


def programs():
    """The folder of initdb, postgres and pg_dump. Debian keeps it off the PATH."""
    debian = sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True)
    path = os.pathsep.join([INSTALLED_BY_CI, os.environ["PATH"], *debian])
    return Path(require_program("postgres", path)).resolve().parent


class Postgres:
    def __init__(self, *, durable=False):
        self.programs = programs()
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="agentsam-postgres-"))
        self._durable = durable
        self._numbers = itertools.count()
        self._process = None
        self._as_user = {"cwd": self.folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            self._as_user["user"] = "nobody"
            shutil.chown(self.folder, "nobody")
        options = ["--auth=trust", "--username=test", "--no-sync", "--encoding=UTF8"]
        # A linguistic collation, as real servers have, so that no query can rely on byte order.
        options += ["--locale=C", "--locale-provider=icu", "--icu-locale=en"]
        initdb = [self.programs / "initdb", *options, "data"]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **self._as_user)
        self._janitor = subprocess.Popen(
            ["sh", "-c", _JANITOR, self.folder], stdin=subprocess.PIPE, start_new_session=True
        )
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    @property
    def pid(self):
        return self._process.pid

    def url(self, database="postgres"):
        return f"postgresql://test@127.0.0.1:{self.port}/{database}"

    def execute(self, sql, database="postgres"):
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def new_database(self, *, pgvector=False):
        if pgvector and ("vector",) not in self.execute("SELECT name FROM pg_available_extensions"):
            lack("pgvector")
        name = f"test_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    @contextlib.contextmanager
    def lending(self):
        """Gives a `new_database` whose databases are dropped afterwards."""
        urls = []

        def lend():
            urls.append(self.new_database())
            return urls[-1]

        yield lend
        for url in urls:
            self.drop_database(url)

    def drop_database(self, url):
        self.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def start(self):
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "fsync": "on" if self._durable else "off",
        }
        command = [self.programs / "postgres", "-D", "data"]
        command += [f"--{name}={value}" for name, value in settings.items()]
        with open(self.folder / "log", "ab") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log, **self._as_user)
        eventually(self._is_ready)

    def _is_ready(self):
        assert self._process.poll() is None, (self.folder / "log").read_text()
        try:
            return self.execute("SELECT 1")
        except psycopg.OperationalError:
            return False

    def stop(self):
        """Like a crash: every connection is cut, and the next start recovers from the log."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)
        self._janitor.communicate()


@functools.cache
def shared_server():
    """One for each test process, started when it is first asked for."""
    server = Postgres()
    atexit.register(server.close)
    return server
