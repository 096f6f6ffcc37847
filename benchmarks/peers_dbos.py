"""DBOS's side of engine.py: SQLite in WAL mode, polled every 10 ms. With a folder, the worker."""

import os
import sqlite3
import sys
import threading
import time
from contextlib import closing

from dbos import DBOS, DBOSClient

POLL_SECONDS = 0.01


@DBOS.step()
def increment(number):
    return number + 1


@DBOS.workflow(name="three_steps")
def three_steps(number):
    return increment(increment(increment(number)))


@DBOS.workflow(name="waiter")
def waiter():
    DBOS.recv("go", timeout_seconds=3600)
    return time.time()


def url(folder):
    """fleet.py points both subjects at PostgreSQL through the same variable."""
    return os.environ.get("AGENTSAM_DATABASE_URL", f"sqlite:///{folder}/dbos.db")


def serve(folder):
    with closing(sqlite3.connect(f"{folder}/dbos.db")) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        assert connection.execute("PRAGMA synchronous").fetchone() == (2,), "FULL is the default"
    DBOS(
        config={
            "name": "benchmark",
            "system_database_url": url(folder),
            "notification_listener_polling_interval_sec": POLL_SECONDS,
            "log_level": "ERROR",
        }
    )
    DBOS.launch()
    DBOS.register_queue("runs", polling_interval_sec=POLL_SECONDS)
    open(f"{folder}/launched", "w").close()
    threading.Event().wait()


class Client:
    def __init__(self, folder):
        while not (folder / "launched").exists():  # the worker makes the tables
            time.sleep(0.05)
        self.client = DBOSClient(system_database_url=url(folder))

    def start(self, workflow, *arguments):
        options = {"queue_name": "runs", "workflow_name": workflow}
        return self.client.enqueue(options, *arguments).get_workflow_id()

    def wake(self, run_id):
        self.client.send(run_id, None, "go")

    def ended_at(self, run_id):
        status = self.client.retrieve_workflow(run_id).get_status()
        return status.updated_at / 1000 if status.status in ("SUCCESS", "ERROR") else None

    def result(self, run_id):
        return self.client.retrieve_workflow(run_id).get_result(polling_interval_sec=0.05)

    def close(self):
        self.client.destroy()


if __name__ == "__main__":
    serve(sys.argv[1])
