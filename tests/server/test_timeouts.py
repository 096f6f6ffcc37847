def test_a_caller_times_a_run_out_once(server_on_each_store):
    server = server_on_each_store
    run_id = server.app.start("ship")
    server.work()
    waiting = server.get(f"/v1/runs/{run_id}")
    assert (waiting["status"], waiting["storageStatus"]) == ("awaiting_approval", "paused")
    assert waiting["suspension"]["reason"] == "approval"

    path = f"/v1/runs/{run_id}/timeout"
    ended = server.post(path, 202, error_message="Too slow.", created_at_unix=1_800_000_000)
    assert (ended["status"], ended["storageStatus"]) == ("timed_out", "failed")
    assert (ended["errorCode"], ended["timeoutRecorded"]) == ("run_timeout", True)
    again = server.post(path, 202, error_code="another")
    assert (again["timeoutRecorded"], again["timeout"]["errorMessage"]) == (False, "Too slow.")
    assert server.get("/v1/approvals") == []
    assert server.post("/v1/runs/nowhere/timeout", 404) == "run_not_found"


def test_a_run_that_has_ended_stays_as_it_ended(server):
    run_id = server.app.start("hello")
    server.work()
    late = server.post(f"/v1/runs/{run_id}/timeout", 202)
    assert (late["status"], late["timeoutRecorded"], late["timeout"]) == ("completed", False, None)
