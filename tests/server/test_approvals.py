from agentsam.control import tokens
from tests.support.server import checked


def test_a_decision_is_recorded_under_the_tokens_name_and_only_once(server_on_each_store, clock):
    server = server_on_each_store
    run_id = server.app.start("ship")
    server.work()
    (asked,) = server.get("/v1/approvals", run_id=run_id)
    assert (asked["actionSummary"], asked["status"], asked["runId"]) == (
        "Ship it?",
        "pending",
        run_id,
    )
    assert [wait["id"] for wait in server.get("/v1/inbox")["approvals"]] == [asked["id"]]

    ada = server.client(tokens.create(server.app, "ada", ["approve"])["token"])
    decision = f"/v1/approvals/{asked['id']}/decision"
    body = {"decision": "approved", "reason": "Fine"}
    assert checked(ada.post(decision, json=body | {"by": "someone else"}), 400) == "input_invalid"
    clock.advance(5)
    decided = checked(ada.post(decision, json=body), 200)
    assert (decided["idempotent"], decided["approval"]["decidedAt"]) == (False, clock.now_ms())
    assert server.post(decision, decision="approved") == decided | {"idempotent": True}
    assert server.post(decision, 409, decision="denied") == "approval_already_decided"
    server.work()
    assert server.app.result(run_id, 0) == decided["approval"]["approvedBy"] == "ada"
    assert server.get("/v1/approvals") == server.get("/v1/approvals", status="denied") == []
    assert server.get("/v1/approvals", status="all") == [decided["approval"]]


def test_a_decision_for_another_tree_is_refused(server):
    run_id = server.app.start("ship")
    server.work()
    assert server.post(f"/v1/runs/{run_id}/approve", 409, tree="xyz") == "tree_changed"
    assert server.post(f"/v1/runs/{run_id}/approve", 404, waitId="appr_old") == "wait_not_found"
    assert server.post(f"/v1/runs/{run_id}/approve", tree="abc")["decisionRecorded"]


def test_a_no_that_is_sent_to_the_approve_route_is_never_taken_for_a_yes(server):
    run_id = server.app.start("ship")
    server.work()
    assert server.post(f"/v1/runs/{run_id}/approve", 400, approved=False) == "input_invalid"
    server.post(f"/v1/runs/{run_id}/approve", decision="denied")
    server.work()
    assert server.app.get(run_id).error.code == "approval_denied"


def test_a_program_asks_for_approval_with_no_worker(server_on_each_store, clock):
    server = server_on_each_store
    about = server.app.start("listen")
    body = {"action_summary": "Drop it?", "id": "mine", "run_id": about, "metadata": {"table": "t"}}
    made = server.post("/v1/approvals", 201, **body, risk_level="high")
    assert (made["runId"], made["riskLevel"], made["metadata"]) == (about, "high", {"table": "t"})
    assert server.post("/v1/approvals", 409, **body) == "already_exists"
    clock.advance(1)
    late = server.post("/v1/approvals", 201, action_summary="Soon?")["id"]
    assert [each["id"] for each in server.get("/v1/approvals")] == [late, "mine"]
    assert server.get("/v1/approvals", limit=1)[0]["id"] == late
    assert server.get("/v1/approvals", run_id=about) == [server.get("/v1/approvals/mine")] == [made]

    server.post("/v1/approvals/mine/decision", decision="approved")
    clock.advance(300)
    for _ in ("before a worker has noticed", "after"):
        assert server.get(f"/v1/approvals/{late}")["status"] == "expired"
        assert (
            server.post(f"/v1/approvals/{late}/decision", 409, decision="approved")
            == "approval_expired"
        )
        assert server.get("/v1/inbox")["approvals"] == []
        server.work()
    assert server.app.get(made["askingRunId"]).status == "completed"
    assert server.get("/v1/approvals/mine")["status"] == "approved"
    assert server.get("/v1/approvals/other", 404) == "approval_not_found"


def test_a_question_is_in_the_inbox_until_it_is_answered(server):
    run_id = server.app.start("ask")
    server.work()
    (asked,) = server.get("/v1/inbox")["questions"]
    assert (asked["rootRunId"], asked["request"]["summary"]) == (run_id, "Which colour?")
    assert server.post(f"/v1/runs/{run_id}/answer", 400) == "input_invalid"
    for blank in ("", " \t\n"):
        assert server.post(f"/v1/runs/{run_id}/answer", 400, value=blank) == "input_invalid"
    server.post(f"/v1/runs/{run_id}/answer", value=["red"], waitId=asked["id"])
    assert server.get("/v1/inbox")["questions"] == []
