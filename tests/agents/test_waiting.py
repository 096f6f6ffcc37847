import json
from datetime import UTC, datetime

import pytest

from agentsam.runtimes.backends.table import default_sandbox
from tests.agents.mock_server import serving
from tests.agents.sample import FIX, FIXED, Sample, call, heard
from tests.support import eventually


def test_scenario_01_a_ten_minute_command_costs_no_model_call(sample, model, tmp_path, clock):
    job = f"until [ -e {tmp_path}/go ]; do sleep 0.05; done; cat calc.py; seq 50000; exit 7"
    sample.start(model.write(FIX, call("wait", command=job), "It ended."))
    for _ in range(10):
        assert sample.work(60).status == "waiting_external"
    restarted = Sample(sample.root, clock)
    restarted.id = sample.id
    assert len(model.requests()) == 2
    (tmp_path / "go").touch()
    eventually(lambda: restarted.work(10).terminal)
    restarted.app.close()
    told = heard(model)[-1]
    assert FIXED in told and "Exit status 7." in told and len(told) < 25_000
    assert len(model.requests()) == 3 and len(sample.events("run.woken")) == 1


def test_an_event_brings_its_payload_and_a_wait_can_run_out(sample, model):
    waits = [call("wait", event="ci.done"), call("wait", event="ci.done", seconds=30)]
    sample.start(model.write(*waits))
    assert sample.work().status == "waiting_external"
    sample.app.signal(sample.id, "ci.done", {"ok": True})
    assert sample.work().status == "waiting_external"
    assert sample.work(30).status == "completed"
    assert '{"ok": true}' in heard(model)[0] and "ci.done" in heard(model)[1]


def test_it_sleeps_for_a_while_or_until_a_time(sample, model, clock):
    later = datetime.fromtimestamp(clock.now_ms() / 1000 + 900, UTC).isoformat()
    sample.start(model.write(call("wait", seconds=600), call("wait", until=later)))
    assert sample.work().status == sample.work(599).status == "sleeping"
    assert len(model.requests()) == 1
    assert sample.work(1).status == sample.work(299).status == "sleeping"
    assert sample.work(1).status == "completed"


def test_a_wait_that_makes_no_sense_goes_back_to_the_model(sample, model):
    mistakes = {
        "Give one of": call("wait"),
        "or else only": call("wait", event="a", command="true"),
        "go with `url`": call("wait", event="a", status=200),
        "longest wait is 86400": call("wait", seconds=10**12),
        "a time such as": call("wait", until="noon"),
        "starts with http": call("wait", url="ftp://127.0.0.1/"),
        "printable": call("wait", event="a\nb"),
    }
    sample.run(model.write(list(mistakes.values())))
    for expected, told in zip(mistakes, heard(model), strict=True):
        assert expected in told


def test_a_url_is_polled_by_machinery(sample, model):
    states = [{"state": "busy"}] * 3 + [{"state": "done", "build": 7}]
    with serving(*((200, state) for state in states)) as server:
        sample.start(model.write(call("wait", url=server.url, field="state", values=["done"])))
        eventually(lambda: sample.work(60).terminal)
    assert (len(server.requests), len(model.requests())) == (4, 2)
    assert json.dumps(states[-1]) in heard(model)[0]


@pytest.mark.skipif(not default_sandbox(), reason="needs bubblewrap")
def test_from_the_sandbox_a_url_needs_a_yes_or_a_granted_host(sample, model):
    with serving((200, {})) as server:
        script = model.write(call("wait", url=server.url))
        sample.start(script, runtime="sandbox")
        assert sample.work().status == "awaiting_approval"
        sample.app.reject(sample.id)
        assert sample.work().terminal and not server.requests
        sample.configure("[agent]\nhosts = ['127.0.0.1']")
        sample.run(script, runtime="sandbox")
    assert "status 200" in heard(model)[0]


def test_the_users_answer_and_decisions_reach_the_model(sample, model):
    ask, drop = call("ask_user", question="Which?"), call("request_approval", action="Drop it?")
    sample.start(model.write(ask, drop, drop))
    (wait,) = sample.work().waits
    assert (wait.reason, wait.request["summary"]) == ("input", "Which?")
    sample.app.answer(sample.id, "The first.")
    assert sample.work().status == sample.work(86_400).status == "awaiting_approval"
    sample.app.reject(sample.id, note="Back it up first.")
    assert sample.work().status == "awaiting_approval"
    sample.app.approve(sample.id)
    sample.result()
    assert heard(model) == [
        "The user answers: The first.",
        "Rejected; do not do it. Back it up first.",
        "Approved.",
    ]
    assert len(model.requests()) == 4
