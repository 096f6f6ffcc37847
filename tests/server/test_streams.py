import contextlib
from itertools import islice

from agentsam.control import hub, tokens
from agentsam.engine.app import host_of
from tests.support import eventually


def finish(server):
    server.app.publish("go")
    server.work()


def test_a_stream_resumes_after_any_event_and_closes_after_the_last(server_on_each_store):
    server = server_on_each_store
    run_id = server.app.start("talk", 450, 5)
    server.work()
    path = f"/v1/runs/{run_id}/activity"
    with server.stream(path) as frames:
        seen = list(islice(frames, 300))
    with server.stream(f"{path}?after=7", **{"Last-Event-ID": seen[-1][0]}) as frames:
        seen += islice(frames, len(server.app.events(run_id)) - 300)
        finish(server)
        seen += frames
    assert [(id, data["seq"]) for id, data in seen] == [
        (str(e.seq), e.seq) for e in server.app.events(run_id)
    ]
    assert (seen[-1][1]["schema"], seen[-1][1]["event"]) == (
        "agentsam.activity.v1",
        "run.completed",
    )
    with server.stream(f"{path}?after={seen[-1][0]}") as frames:
        assert list(frames) == []


def test_a_tree_is_followed_whole_however_often_the_reader_reconnects(server_on_each_store):
    server = server_on_each_store
    run_id, seen = server.app.start("family", 3), []
    stranger = server.app.start("family", 1)
    path = f"/v1/runs/{run_id}/activity?tree=true"

    def read(count):
        with server.stream(path, **({"Last-Event-ID": seen[-1][0]} if seen else {})) as frames:
            seen.extend(taken := list(islice(frames, count)))
        return taken

    read(2)
    server.work()
    read(9), read(9)
    finish(server)
    while read(7):
        pass
    members = [run.id for run in server.app.tree(run_id)]
    assert stranger not in members and {data["run_id"] for _, data in seen} == set(members)
    for member in members:
        seqs = [data["seq"] for _, data in seen if data["run_id"] == member]
        assert seqs == [event.seq for event in server.app.events(member)]
    assert seen[-1][0].endswith(".e*3")


def test_a_descendants_event_alone_reaches_a_trees_stream(server):
    run_id = server.app.start("family", 1)
    server.work()
    child = server.app.tree(run_id)[1].id
    with server.stream(f"/v1/runs/{run_id}/activity?tree=true") as frames:
        list(islice(frames, len(server.app.events(run_id) + server.app.events(child))))
        for key in ("first", "second"):
            server.app.signal(child, key)
            assert next(frames)[1]["label"] == key


def test_idle_streams_cost_no_reads_of_their_own(server, monkeypatch):
    ids = server.app.start_many("listen", [(f"key {n}",) for n in range(20)])
    reads, surveys = [], []

    def counted(name, calls):
        real = getattr(hub, name)
        monkeypatch.setattr(hub, name, lambda tx, *a: (calls.append(a), real(tx, *a))[1])

    counted("read_on", reads), counted("_survey", surveys)

    def stir(frames, times):
        for _ in range(times):
            server.app.signal(ids[0], "noise")
            assert next(frames)[1]["label"] == "noise"

    with contextlib.ExitStack() as stack:
        paths = [f"/v1/runs/{run_id}/activity?after=1" for run_id in ids]
        streams = [stack.enter_context(server.stream(path)) for path in paths]
        eventually(lambda: surveys and len(surveys[-1][0]) == 20)
        stir(streams[0], 3)
        eventually(lambda: not server._service._hub._reads)
        reads.clear()
        stir(streams[0], 5)
        assert {run_id for run_id, *_ in reads} == {ids[0]}
    eventually(lambda: not server._service._hub._followers)


def test_the_list_is_told_of_changes_until_its_token_is_revoked(server):
    client = server.client(tokens.create(server.app, "wall", [])["token"])
    with server.stream("/v1/changes", client) as frames:
        assert next(frames) == (None, {})
        server.app.start("hello")
        assert next(frames) == (None, {})
        tokens.revoke(server.app, "wall")
        assert len(list(frames)) <= 1


def test_a_commit_that_woke_nobody_is_found_all_the_same(server, monkeypatch):
    monkeypatch.setattr(hub, "_LOOK_ANYWAY_SECONDS", 0.05)
    run_id = server.app.start("listen")
    monkeypatch.setattr(host_of(server.app).database._wakeups, "wake", lambda topics: None)
    with server.stream(f"/v1/runs/{run_id}/activity") as frames:
        list(islice(frames, 2))
        server.app.cancel(run_id)
        assert list(frames)[-1][1]["evidence"]["run_status"] == "cancelled"


def test_an_id_that_the_stream_never_gave_is_refused(server):
    path = f"/v1/runs/{server.app.start('hello')}/activity"
    for query in ("after=x", "after=1.2", "after=1*999999.1*999999.1&tree=true"):
        assert server.get(f"{path}?{query}", 400) == "input_invalid"
    assert server.get("/v1/runs/nothing/activity", 404) == "run_not_found"


def test_a_silent_stream_is_kept_alive_and_ends_when_the_server_stops(server, monkeypatch):
    monkeypatch.setattr(hub, "_SILENCE_SECONDS", 0.05)
    path = f"/v1/runs/{server.app.start('listen')}/activity?after=1"
    with server.http.stream("GET", path) as response:
        lines = response.iter_lines()
        assert next(lines) == ": ping"
        server._service.stop()
        assert set(lines) <= {"", ": ping"}
