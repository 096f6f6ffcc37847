"""`agentsam.control.v1` as an existing client speaks it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import git
from tests.support.server import checked
from tests.support.tasks import FIXED


def start(server, workflow, *arguments, **more):
    return server.post("/v1/runs", 202, workflow=workflow, arguments=arguments, **more)["run_id"]


def test_an_objective_alone_is_worked_by_the_configured_agent(serve, root):
    server = serve(worker=True)
    body = {"objective": "Mend", "role": None, "model_key": None, "runtime_requirements": {}}
    started = server.post("/v1/runs", 202, **body, conversationId="c1", priority="high")
    run_id, job = started["run_id"], started["queue_job"]
    assert (started["schema"], started["status"]) == ("agentsam.run-start.v1", "queued")
    assert (job["id"], job["priority"]) == (f"job_agent_run_{run_id}", "high")
    assert (job["payload"]["objective"], job["payload"]["role"]) == ("Mend", "lead")
    server.app.result(run_id)

    run, receipt = server.get(f"/v1/runs/{run_id}"), server.get(f"/v1/runs/{run_id}/receipt")
    assert (run["status"], run["conversationId"]) == ("completed", "c1")
    assert run["metadata"]["startedBy"] == "operator"
    assert git(root, "show", f"{receipt['work']['result']['branch']}:calc.py") == FIXED
    assert server.get(f"/v1/runs/{run_id}/state")["schema"] == "agentsam.run-state.v1"
    assert server.get(f"/v1/runs/{run_id}/knowledge")["runId"] == run_id


def test_settings_are_read_anew_for_each_start(server, root):
    (root / "agentsam.toml").write_text("")
    refused = server.http.post("/v1/runs", json={"objective": "Mend"})
    assert (refused.status_code, "No agent is chosen" in refused.text) == (400, True)
    assert server.get("/v1/server")["agent"] is None


def test_events_are_paged_leniently(server):
    run_id = start(server, "talk", 1200)
    server.work()

    def seqs(**query):
        return [event["seq"] for event in server.get(f"/v1/runs/{run_id}/events", **query)]

    assert seqs() == seqs(after="x", limit="NaN") == list(range(200))
    assert (seqs(after=3, limit=0), len(seqs(limit=10**30)), seqs(after=10**30)) == ([4], 1000, [])
    assert server.get("/v1/runs/nothing/events") == []


def test_errors_have_the_protocols_codes(server):
    run_id = start(server, "listen", run_id="release-1.2")
    missing = server.http.get("/v1/runs/release-1")
    assert missing.json()["error"]["message"] == "run_not_found:release-1"
    assert missing.headers["cache-control"] == "no-store"
    assert server.post("/v1/runs/release-1/cancel", 404) == "run_not_found"
    assert server.get("/v1/nothing", 404) == server.get("/nothing", 404) == "route_not_found"
    wrong = server.http.delete("/v1/runs")
    assert (checked(wrong, 405), wrong.headers["allow"]) == ("method_not_allowed", "GET, POST")
    assert server.post("/v1/runs", 400, priority="soon") == "input_invalid"
    for workflow in ("helo", "agentsam.task"):
        assert server.post("/v1/runs", 400, workflow=workflow) == "unknown_workflow"
    assert checked(server.http.post(f"/v1/runs/{run_id}/cancel"), 202)["cancelAccepted"]
    assert server.post(f"/v1/runs/{run_id}/signal", 409, key="go") == "run_terminal"
    assert server.get("/health") == server.get("/v1/health")


def test_a_repeated_start_is_one_run_and_another_body_is_refused(server_on_each_store, root):
    server = server_on_each_store

    def send(objective):
        headers = {"Idempotency-Key": "order 17"}
        return server.http.post("/v1/tasks", json={"objective": objective}, headers=headers)

    with ThreadPoolExecutor(3) as pool:
        ids = {checked(sent, 202)["run_id"] for sent in pool.map(send, ["Mend"] * 3)}
    assert [run["id"] for run in server.get("/v1/runs")] == list(ids)
    assert len(list((root / ".git/agentsam/snapshots.git/refs/keep").iterdir())) == 1
    assert checked(send("Something else"), 409) == "already_exists"
    assert start(server, "hello", run_id="mine") == start(server, "hello", run_id="mine")
    assert server.post("/v1/runs", 409, workflow="ask", run_id="mine") == "already_exists"


def test_runs_are_filtered_and_paged_by_link(server_on_each_store):
    server = server_on_each_store
    titles = ["100% café", "100 cafés", "Other"]
    ids = [start(server, "hello", metadata={"objective": title}) for title in titles]
    waiting = start(server, "ask")
    server.work()

    def found(**query):
        return [run["id"] for run in server.get("/v1/runs", **query)]

    assert (found(q="0% CAFé"), found(q="café"), found(q="o_her")) == ([ids[0]], ids[1::-1], [])
    assert found(status=["awaiting_input", "failed"]) == found(workflow="ask") == [waiting]
    first = server.http.get("/v1/runs?workflow=hello&limit=2")
    rest = server.http.get(first.url.join(first.links["next"]["url"]))
    assert [run["id"] for run in first.json() + rest.json()] == ids[::-1]
    assert "link" not in rest.headers


def test_a_parent_ends_only_after_the_children_that_were_spawned_into_it(server_on_each_store):
    server = server_on_each_store
    parent = start(server, "hello")
    spawn = f"/v1/runs/{parent}/spawn"
    first = server.post(spawn, 202, workflow="listen", child_run_id="first")
    assert (first["schema"], first["dependency_status"]) == (
        "agentsam.child-run-spawn.v1",
        "pending",
    )
    assert server.post(spawn, 202, workflow="listen", child_run_id="first") == first
    server.work()
    assert server.get(f"/v1/runs/{parent}")["suspension"]["dependencyRunIds"] == ["first"]

    second = server.post(spawn, 202, workflow="ask")
    assert second["pending_child_run_ids"] == ["first", second["child_run_id"]]
    server.post("/v1/runs/first/cancel", 202)
    server.work()
    assert server.get(f"/v1/runs/{parent}")["status"] == "waiting_child"
    assert server.get(f"/v1/runs/{parent}")["waits"][0]["ownerRunId"] == second["child_run_id"]
    server.post(f"/v1/runs/{parent}/answer", value="red")
    server.work()
    assert server.app.result(parent, 0) == "hello you"
    children = server.get(f"/v1/runs/{parent}/children")
    assert [child["status"] for child in children] == ["cancelled", "completed"]
    assert server.post(spawn, 409, workflow="hello") == "parent_run_terminal"


def test_a_spawn_is_refused_where_it_could_not_be_honoured(server):
    waiting = start(server, "ask")
    server.work()
    spawn = f"/v1/runs/{waiting}/spawn"
    assert server.post(spawn, 409, objective="x") == "parent_run_already_suspended"
    assert server.post("/v1/runs/nothing/spawn", 404, objective="x") == "parent_run_not_found"
    assert server.post(spawn, 400) == "objective_required"
    assert server.post(spawn, 400, objective="x", requires_approval=True) == "input_invalid"


def test_a_run_with_no_objective_holds_children(server):
    parent = checked(server.http.post("/v1/runs"), 202)["run_id"]
    server.work()
    child = server.post(f"/v1/runs/{parent}/spawn", 202, workflow="hello")["child_run_id"]
    server.work()
    tree = server.get(f"/v1/runs/{parent}/tree")
    assert (tree["status"], [c["id"] for c in tree["children"]]) == ("completed", [child])


@pytest.mark.slow
def test_a_spawned_task_lends_no_evidence_to_its_parent(server):
    parent = server.post("/v1/runs", 202, objective="Mend")["run_id"]
    child = server.post(f"/v1/runs/{parent}/spawn", 202, objective="Other", gates=["false"])
    server.work()
    work = server.get(f"/v1/runs/{parent}/receipt")["work"]
    assert (work["stopReason"], work["revision"]) == ("accepted", 0)
    assert child["child_run_id"] not in str(work["evidence"])
    assert server.get(f"/v1/runs/{child['child_run_id']}")["errorCode"] == "revision_limit"
    assert server.post(f"/v1/runs/{parent}/verify")["ok"]


def test_a_successor_gets_the_context_and_the_same_exam(server):
    task = {"objective": "Mend", "gates": ["test -f calc.py"], "approve": True}
    old = server.post("/v1/tasks", 202, **task)["run_id"]
    new = server.post(f"/v1/runs/{old}/handoff", 202, context="Mind the sign.")["run_id"]
    server.work()
    assert server.get(f"/v1/runs/{old}")["errorMessage"] == f"It was handed off to {new}."
    receipt = server.get(f"/v1/runs/{new}/receipt")
    assert receipt["status"] == "awaiting_approval"
    assert "test -f calc.py" in [c.get("description") for c in receipt["work"]["criteria"]]
    names = [item["name"] for item in server.get(f"/v1/runs/{new}/artifacts")]
    prompt = next(name for name in names if "prompt" in name)
    assert "Mind the sign." in server.http.get(f"/v1/runs/{new}/artifacts/{prompt}").text
    assert server.post(f"/v1/runs/{old}/handoff", 409) == "run_terminal"
    assert len(server.get("/v1/runs")) == 2


def test_an_artifact_cannot_run_script(server):
    served_as = {
        "text/html": "text/plain; charset=utf-8",
        "image/svg+xml": "application/octet-stream",
        "image/png": "image/png",
    }
    ids = [start(server, "keep", 'a/"x".html', "<script>", kind) for kind in served_as]
    server.work()
    for run_id, kind in zip(ids, served_as.values(), strict=True):
        got = server.http.get(f'/v1/runs/{run_id}/artifacts/a/"x".html')
        assert (got.text, got.headers["content-type"]) == ("<script>", kind)
        assert got.headers["content-disposition"] == "attachment; filename*=UTF-8''%22x%22.html"
        assert "sandbox" in got.headers["content-security-policy"]
        assert got.headers["x-content-type-options"] == "nosniff"


def test_a_dead_letter_is_in_the_inbox_until_it_is_redriven_or_discarded(server):
    first, second = start(server, "fail"), start(server, "fail")
    server.work()
    assert {letter["runId"] for letter in server.get("/v1/inbox")["deadLetters"]} == {first, second}
    again = server.post("/v1/dead-letters/redrive", runIds=[first])["redriven"][first]
    assert server.get(f"/v1/runs/{again}")["retryOf"] == first
    assert server.post("/v1/dead-letters/discard", runIds=[second]) == {"discarded": [second]}
    assert server.get("/v1/queues")["deadLetters"] == []
    server.app.schedule("nightly", "0 3 * * *", "hello")
    assert [schedule["name"] for schedule in server.get("/v1/schedules")] == ["nightly"]


def test_knowledge_is_searched_and_annotated(server):
    assert server.get("/v1/knowledge/generations") == []
    found = server.get("/v1/knowledge/retrieval", q="where is add defined", limit=1)
    assert [item["path"] for item in found["evidence"]] == ["calc.py"]
    assert len(server.get("/v1/knowledge/generations")) == 1
    note = server.post("/v1/knowledge/notes", 201, text="Sums live here.", paths=["calc.py"])
    assert server.get("/v1/knowledge/notes") == [note]
    assert checked(server.http.delete(f"/v1/knowledge/notes/{note['id']}"), 200)["removed"]


def test_feedback_is_kept_with_its_author_and_attachments(server):
    run_id = start(server, "hello")
    path, file = f"/v1/runs/{run_id}/feedback", {"name": "page.html", "base64": "PHNj\ncmlwdD4="}
    entry = server.post(path, 201, verdict="needs-changes", note="Louder", attachments=[file])
    assert (entry["feedback"]["author"], entry["feedback"]["verdict"]) == ("operator", "revise")
    assert server.get("/v1/feedback", run_id=run_id) == [entry]
    got = server.http.get(f"/v1/feedback/attachments/{entry['attachments'][0]['sha256']}")
    assert (got.text, got.headers["content-type"]) == ("<script>", "application/octet-stream")
    for bad in ([file, file], [file | {"base64": "é!"}]):
        assert server.post(path, 400, verdict="pass", attachments=bad) == "input_invalid"


def test_the_catalog_is_listed_and_an_entry_is_shown(server):
    cookbook = server.get("/v1/catalog")["cookbooks"][0]
    assert server.get(f"/v1/catalog/cookbook/{cookbook['id']}")["document"]["id"] == cookbook["id"]
    assert server.get("/v1/inbox")["promotions"] == []


def test_odd_paths_and_metadata_in_a_task_cause_no_server_error(server):
    criteria = [{"id": "unit", "evaluator": {"type": "command", "commandRef": "unit"}}]
    for task in (
        {"context": [{"id": "long", "contentRef": "a" * 5000}]},
        {"commands": {"unit": {"run": "true", "hidden": "a" * 5000}}},
        {"commands": {"unit": {"run": "true", "hidden": "~no-such-user/tests"}}},
    ):
        task |= {"objective": "Mend", "acceptance": {"criteria": criteria * ("commands" in task)}}
        assert server.post("/v1/tasks", 400, task=task) == "input_invalid"
    run_id = server.post("/v1/tasks", 202, objective="Mend", metadata={"node": []})["run_id"]
    assert server.get(f"/v1/runs/{run_id}/receipt")["status"] == "queued"
