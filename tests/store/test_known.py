from agentsam.engine.app import host_of
from agentsam.store import children, journal, runs
from agentsam.store.reading import known


def test_the_newest_mark_is_found_until_it_is_a_day_old(app, clock):
    database = host_of(app).database

    def mark(tx, run_id, key):
        children.start(tx, runs.NewRun(run_id, "flow", "[]", "default"))
        journal.append(tx, run_id, known.MARK, key, step="start")

    for run_id, key in [("first", "a"), ("second", "a"), ("third", "b")]:
        database.write(mark, run_id, key)
    assert database.read(known.latest, "a") == ("second", "start")
    assert database.read(known.latest, "c") is None
    clock.advance("25h")
    assert database.read(known.latest, "a") is None
