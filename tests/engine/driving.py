import contextlib
import threading

import pytest

from agentsam import AgentsamError, Retry
from agentsam.engine.app import host_of
from agentsam.engine.worker import new_worker
from agentsam.store.queueing import claims, sweeps
from agentsam.store.queueing.claims import Claimant

ONCE = Retry(max_attempts=1)


def work(app, run_id=None, **options):
    """Work until nothing is due, and return the run's status."""
    app.work(until_idle=True, **options)
    return run_id and app.get(run_id).status


def fast_forward(app, clock, run_id, **options):
    """Work, and jump to each next timer, until the run has ended or has no timer left."""
    for _ in range(500):
        work(app, run_id, **options)
        due = database(app).read(sweeps.next_due)
        if due is None or app.get(run_id).terminal:
            break
        clock.advance(max(0, due - clock.now_ms()) / 1000)
    return app.get(run_id).status


def types(app, run_id):
    return [event.type for event in app.events(run_id)]


def database(app):
    return host_of(app).database


def sql(app, statement, *parameters):
    return database(app).read(lambda tx: tx.rows(statement, *parameters))


def claim(app, worker="by hand", slots=1, lease_ms=30_000):
    """Take leases as a worker would, and then do nothing, as a dead or frozen one would."""
    claimant = Claimant(worker, lease_ms, host_of(app).registry.names())
    return database(app).write(claims.tick, claimant, slots).claims


@contextlib.contextmanager
def refused(code, match=None):
    with pytest.raises(AgentsamError, match=match) as raised:
        yield raised
    assert raised.value.code == code


@contextlib.contextmanager
def working(app, **options):
    """A worker on a thread, which is stopped at once on leaving."""
    worker = new_worker(host_of(app), **options)
    thread = threading.Thread(target=worker.run)
    thread.start()
    try:
        yield worker
    finally:
        worker.stop(grace=0)
        thread.join()


def fail(error=None):
    raise error or ValueError("broken")


def unreachable():
    raise ConnectionError("refused")


def never():
    return None
