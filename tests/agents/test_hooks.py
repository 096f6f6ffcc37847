import json

import pytest

from agentsam import AgentsamError
from tests.agents.mock_server import serving
from tests.agents.sample import BUGGY, FIX, FIXED, answering, call, heard

FIRED = []
ANSWERS = {}


def python_hook(invocation):
    FIRED.append(invocation)
    answers = ANSWERS.get(invocation["hook"])
    answer = answers.pop(0) if answers else None
    return answer(invocation) if callable(answer) else answer


@pytest.fixture
def hooked(sample):
    """Takes, for each hook to set, its outputs in turn."""

    def hook(**answers):
        FIRED.clear()
        ANSWERS.clear()
        ANSWERS.update(answers)
        adapter = f"adapters.mine = {{type = 'python', function = '{__name__}:python_hook'}}"
        sample.configure(
            "\n".join(["[hooks]", adapter, *(f"{name} = ['mine']" for name in answers)])
        )

    return hook


def test_hooks_fire_in_order_and_once_even_across_a_suspension(sample, model, hooked):
    order = [
        "session_start",
        "user_prompt_submitted",
        "user_prompt_transformed",
        "pre_model_use",
        "post_model_use",
        "pre_tool_use",
        "post_tool_use",
        "pre_model_use",
        "post_model_use",
        "pre_tool_use",
        "post_tool_use_failure",
        "pre_model_use",
        "post_model_use",
        "agent_stop",
        "session_end",
    ]
    hooked(**{name: [] for name in (*order, "subagent_start")})
    sample.run(model.write(call("wait", seconds=60), call("read_file", path="no")), settle=60)
    assert [invocation["hook"] for invocation in FIRED] == order
    assert list(FIRED[0]) == ["schema", "hook", "timestamp", "cwd", "input", "invocation"]
    assert FIRED[5]["input"] == {"tool_name": "wait", "tool_args": {"seconds": 60}}
    receipt = sample.events("hook.completed")[5].data
    assert (receipt["hook_id"], receipt["input_keys"]) == (
        "pre_tool_use:1",
        ["tool_args", "tool_name"],
    )


def test_hooks_change_the_prompt_the_arguments_and_the_results(sample, model, hooked):
    hooked(
        session_start=[{"additional_context": "Use tabs."}],
        user_prompt_submitted=[{"modified_prompt": "Mend add."}],
        pre_model_use=[{"modified_request": {"system": "Be brief."}}],
        pre_tool_use=[{"modified_args": FIX["arguments"]}, {"modified_args": {"bad": 1}}],
        post_tool_use=[{"modified_result": "Changed.", "additional_context": "Now test."}],
        post_model_use=[None, None, {"modified_result": "Reworded."}],
    )
    wrong = call("edit_file", path="calc.py", old="a", new="z")
    result = sample.run(model.write(wrong, call("list_files")))
    assert (result.text, sample.file(result)) == ("Reworded.", FIXED)
    first = model.requests()[0]
    assert (
        first["system"] == "Be brief."
        and "Mend add." in first["user"]
        and "Use tabs." in first["user"]
    )
    assert heard(model)[0].endswith("Changed.\n</data>\nNow test.")
    assert "Bad arguments" in heard(model)[1]


def test_scenario_08_ask_is_a_durable_approval_of_that_one_call(sample, model):
    sample.configure(answering("pre_tool_use", permission_decision="ask", reason="It edits."))
    sample.start(model.write(FIX, call("run_command", command="rm calc.py")))
    (wait,) = sample.work().waits
    assert wait.request["summary"] == "Allow edit_file calc.py? It edits."
    assert sample.work(86_400).status == "awaiting_approval" and not sample.events("tool.started")
    sample.app.approve(sample.id)
    assert sample.work().status == "awaiting_approval"
    sample.app.reject(sample.id, note="Keep it.")
    assert sample.file(sample.result()) == FIXED and "Keep it." in heard(model)[1]


def test_a_model_call_can_be_refused_or_held_for_approval(sample, model, hooked):
    hooked(pre_model_use=[{"permission_decision": "ask"}, {"permission_decision": "deny"}])
    sample.start(model.write(FIX))
    assert sample.work().status == "awaiting_approval" and not model.requests()
    sample.app.approve(sample.id)
    assert sample.work().error.code == "policy_blocked" and len(model.requests()) == 1


def test_the_stop_hook_sends_an_agent_back_to_work(sample, model, hooked):
    hooked(agent_stop=[{"decision": "block", "reason": "Nothing is fixed."}])
    assert sample.file(sample.run(model.write("Done.", FIX))) == FIXED
    assert heard(model)[0] == "You may not stop yet. Nothing is fixed."
    hooked(agent_stop=[{"decision": "block", "reason": "Nothing is fixed."}])
    assert "Nothing is fixed." in sample.run(command="true").failure


def test_the_error_hook_can_retry_or_skip(sample, model, hooked):
    hooked(error_occurred=[{"error_handling": "retry"}, {"error_handling": "skip"}])
    assert sample.run(model.write(AgentsamError("quota_exhausted", "Empty."))).failure == "Empty."
    assert len(model.requests()) == 2


def test_subagent_hooks_fire_only_when_a_child_really_executes(sample, model, hooked):
    hooked(subagent_start=[], subagent_stop=[], post_tool_use=[])
    model.write(call("wait", event="go"), "Helped.", when="Help.")
    model.write(AgentsamError("quota_exhausted", "Empty."), when="Fail.")
    spawns = [call("spawn", name="a", task="Help."), call("spawn", name="b", task="Fail.")]
    script = model.write(spawns, call("join"), when="Fix add.")
    sample.start(script)
    sample.app.work(until_idle=True, concurrency=1)  # so the children stay queued until the join
    assert [invocation["hook"] for invocation in FIRED[:2]] == ["post_tool_use"] * 2
    assert FIRED[2]["input"]["context"]["parent_run_id"] == sample.id
    sample.app.signal(sample.id, "go")
    sample.result()
    told = [i["input"] for i in FIRED if i["hook"].startswith("subagent")]
    seen = sorted((facts["agent_id"], facts.get("status", "begun")) for facts in told)
    assert seen == [("a", "begun"), ("a", "completed"), ("b", "begun"), ("b", "failed")]


def test_whoever_is_notified_can_answer_at_once(sample, model, hooked):
    def answer(invocation):
        told = invocation["input"]
        sample.app.answer(told["run_id"], f"{told['kind']} {told['summary']}", told["wait"])

    hooked(notification=[answer, lambda told: sample.app.approve(sample.id) and None])
    sample.run(
        model.write(call("ask_user", question="Which?"), call("request_approval", action="Go?"))
    )
    assert heard(model) == ["The user answers: input Which?", "Approved."]


def test_an_http_hook_in_a_json_file_gets_its_secret_from_the_environment(
    sample, model, monkeypatch
):
    monkeypatch.setenv("AUTH", "a-private-value")
    with serving((200, {"permission_decision": "deny", "reason": "Frozen."})) as server:
        adapter = {"type": "http", "url": server.url, "headers": {"Authorization": "env:AUTH"}}
        hooks = {"adapters": {"web": adapter}, "hooks": {"pre_tool_use": ["web"]}}
        sample.write({"agentsam.hooks.json": "\ufeff" + json.dumps(hooks)})
        sample.start(model.write(FIX))
        (sample.root / "agentsam.hooks.json").unlink()  # the run has frozen it
        assert sample.file(sample.result()) == BUGGY
    assert "Frozen." in heard(model)[0] and server.requests[0]["schema"] == "agentsam.hook.v1"
    assert server.headers[0]["Authorization"] == "a-private-value"
    assert b"a-private-value" not in sample.stored()


def command(script, entry=""):
    adapter = f"{{type = 'command', command = 'sh', args = {json.dumps(['-c', script])}}}"
    return f"[hooks]\nadapters.a = {adapter}\npre_tool_use = [{{adapter = 'a'{entry}}}]"


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        (command("echo oops >&2; exit 3"), "exited with status 3. oops"),
        (command("echo not json"), "not JSON"),
        (command("""echo '{"decision": "allow"}'"""), "cannot answer 'decision'"),
        (command("""echo '{"permission_decision": "yes"}'"""), "'yes' is not a value"),
        (command("sleep 600", ", timeout_ms = 100"), "longer than 100 ms"),
        (command("yes"), "over the limit"),
    ],
)
def test_a_guard_that_fails_denies(sample, model, settings, why):
    sample.configure(settings)
    assert sample.file(sample.run(model.write(FIX))) == BUGGY and why in heard(model)[0]


def test_other_failure_modes_carry_on_or_raise(sample, model):
    sample.configure(command("exit 1", ", failure_mode = 'open'"))
    assert sample.file(sample.run(model.write(FIX))) == FIXED and sample.events("hook.failed")
    sample.configure(command("exit 1", ", failure_mode = 'error'"))
    with pytest.raises(AgentsamError, match="pre_tool_use:1 failed"):
        sample.run(model.write(FIX))


def test_entries_run_by_priority_until_one_denies(sample, model, hooked):
    hooked(pre_tool_use=[None, {"permission_decision": "deny"}])
    listed = (
        f"{{adapter='mine', priority={n}, enabled={json.dumps(n > 0)}}}" for n in (3, 2, 1, 0)
    )
    entries = f"[{', '.join(listed)}]"
    sample.configure((sample.root / "agentsam.toml").read_text().replace("['mine']", entries))
    sample.run(model.write(FIX))
    assert [e.label for e in sample.events("hook.completed")] == [
        "pre_tool_use:3",
        "pre_tool_use:2",
    ]
