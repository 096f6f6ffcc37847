"""The providers' real SDKs against a server on loopback."""

import json
import socket
import time

import pytest

from agentsam import AgentsamError, Budget
from agentsam.contracts.documents import ContextRef
from agentsam.contracts.prompt import Prompt
from tests.agents.mock_server import serving
from tests.agents.replies import chat, error, messages, responses
from tests.agents.sample import FIX, FIXED, Sample, call
from tests.support import eventually

OPENAI, ANTHROPIC = "openai:gpt-4o", "anthropic:claude-sonnet-5-5"
SAYS = {OPENAI: chat, ANTHROPIC: messages}
BOTH = pytest.mark.parametrize("name", SAYS)


def cut_off(reply):
    ending = 3 if reply[1][-1] == "data: [DONE]\n\n" else 2
    return reply[0], reply[1][:-ending]


def failures(sample):
    events = sample.events("step.retry_scheduled") + sample.events("step.failed")
    return [(e.data["error"]["code"], e.data["error"]["retryClass"]) for e in events]


def waits_of(sample, clock):
    """The seconds of each sleep, until the run ends."""
    waits, run = [], sample.work()
    while not run.terminal:
        waits.append((run.suspension()["wakeAt"] - clock.now_ms()) / 1000)
        run = sample.work(waits[-1])
    return waits


@BOTH
@pytest.mark.slow
def test_a_conversation_with_a_tool_call_is_priced_and_counts_cached_tokens(sample, name):
    with serving(SAYS[name](call=FIX), SAYS[name]("Fixed.")) as server:
        result = sample.run(name, base_url=server.url)
    assert (result.text, sample.file(result)) == ("Fixed.", FIXED)
    assert "Edited calc.py" in json.dumps(server.requests[1]["messages"][-1])
    usage = sample.app.receipt(sample.id)["usage"]
    assert (usage["inputTokens"], usage["cachedInputTokens"]) == (2000, 1600)
    assert 0.001 < usage["costUsd"] < 0.005


def test_the_responses_api_can_be_chosen_for_any_address(sample):
    sample.configure("[agent]\napi = 'responses'")
    with serving(responses(call=FIX), responses("Fixed.")) as server:
        result = sample.run(OPENAI, base_url=server.url)
    assert (result.text, sample.file(result)) == ("Fixed.", FIXED)
    first, second = (request["input"] for request in server.requests)
    assert second[: len(first)] == first and second[-1]["type"] == "function_call_output"


def test_anthropic_is_asked_to_cache_and_gets_its_reasoning_back(sample):
    with serving(messages(call=FIX, thinking="sealed"), messages("Fixed.")) as server:
        sample.run(ANTHROPIC, base_url=server.url)
    first, second = server.requests
    assert "cache_control" in json.dumps(first)
    assert (first["system"], first["tools"]) == (second["system"], second["tools"])
    assert second["messages"][1]["content"][0]["signature"] == "sealed"


def test_text_reaches_watchers_while_the_reply_is_still_coming(sample):
    seen = []
    pause = lambda: seen.extend(eventually(lambda: sample.events("agent.text")))  # noqa: E731
    with serving(chat("First line.\n", pause, "Second.")) as server:
        assert sample.run(OPENAI, base_url=server.url).text == "First line.\nSecond."
    assert [event.label for event in seen] == ["First line."]


@pytest.mark.parametrize(
    ("name", "reply", "code"),
    [
        (OPENAI, error(429, code="rate_limit_exceeded"), "rate_limited"),
        (OPENAI, error(500), "provider_unavailable"),
        (OPENAI, chat("Half", finish="error"), "provider_unavailable"),
        (OPENAI, chat("Half", finish="insufficient_system_resource"), "provider_unavailable"),
        (OPENAI, (200, [{"error": {"code": 502, "message": "Upstream"}}]), "provider_unavailable"),
        (OPENAI, error(429, "Too many tokens, please wait before trying again."), "rate_limited"),
        (OPENAI, (502, "<html>Bad gateway</html>"), "provider_unavailable"),
        (OPENAI, cut_off(chat("Half")), "upstream_invalid_response"),
        (OPENAI, (200, ["data: {broken\n\n"]), "upstream_invalid_response"),
        (OPENAI, (200, "<html>"), "upstream_invalid_response"),
        (
            OPENAI,
            (*cut_off(chat("Half")), {"Content-Length": "99999"}),
            "upstream_invalid_response",
        ),
        (ANTHROPIC, error(429, type="rate_limit_error"), "rate_limited"),
        (ANTHROPIC, error(529, type="overloaded_error"), "provider_unavailable"),
        (ANTHROPIC, (200, [error(0, type="overloaded_error")[1]]), "provider_unavailable"),
        (ANTHROPIC, cut_off(messages("Half")), "upstream_invalid_response"),
        (ANTHROPIC, (200, "<html>"), "upstream_invalid_response"),
    ],
)
def test_a_transient_failure_is_slept_on_and_never_retried_by_the_sdk(sample, name, reply, code):
    with serving(reply, SAYS[name]("Whole.")) as server:
        sample.start(name, base_url=server.url)
        asleep = "sleeping" if code == "rate_limited" else "retry_scheduled"
        assert sample.work().status == asleep and len(server.requests) == 1
        sample.work(60)
    assert sample.result().text == "Whole." and failures(sample) == [(code, "transient")]


@pytest.mark.parametrize(
    ("name", "reply", "code"),
    [
        (
            OPENAI,
            error(429, type="insufficient_quota", code="insufficient_quota"),
            "quota_exhausted",
        ),
        (OPENAI, error(401, code="invalid_api_key"), "provider_credential_invalid"),
        (OPENAI, error(404, code="model_not_found"), "provider_model_not_found"),
        (OPENAI, error(400), "provider_request_invalid"),
        (OPENAI, chat("No.", finish="content_filter"), "policy_blocked"),
        (
            ANTHROPIC,
            error(
                400,
                "Your credit balance is too low to access the Anthropic API.",
                type="invalid_request_error",
            ),
            "quota_exhausted",
        ),
        (ANTHROPIC, error(401, type="authentication_error"), "provider_credential_invalid"),
        (ANTHROPIC, messages("No.", finish="refusal"), "policy_blocked"),
    ],
)
def test_a_terminal_failure_is_not_retried(sample, name, reply, code):
    with serving(reply) as server, pytest.raises(AgentsamError, match=name):
        sample.run(name, base_url=server.url)
    assert failures(sample) == [(code, "terminal")] and len(server.requests) == 1


@BOTH
def test_scenario_03_a_five_hour_limit_is_slept_through_unless_the_deadline_is_first(
    sample, clock, name
):
    limited = error(429, headers={"Retry-After": "18000"})
    with serving(limited, SAYS[name]("Back."), limited) as server:
        sample.start(name, base_url=server.url)
        suspension = sample.work().suspension()
        assert suspension["reason"] == "rate_limit"
        assert suspension["wakeAt"] == clock.now_ms() + 18_000_000
        assert not sample.work(17_999).terminal and sample.work(1).status == "completed"
        sample.start(name, base_url=server.url, budget=Budget(deadline="1h"))
        sample.work()
        assert sample.work(3600).status == "timed_out" and len(server.requests) == 3


@BOTH
def test_a_silent_provider_times_out_at_an_unknown_cost(sample, name):
    with serving(SAYS[name]("So that loading the SDK is not what times out.")) as server:
        sample.run(name, base_url=server.url)
    sample.configure("[timeouts]\nmodel_call_timeout = 0.5")
    sample = Sample(sample.root, sample.clock)
    with serving(None) as server:
        sample.start(name, base_url=server.url)
        assert sample.work().usage.unpriced_calls == 1
    assert failures(sample) == [("model_call_timeout", "transient")]
    sample.app.close()


def test_an_address_where_nothing_listens_ends_after_its_attempts(sample):
    sample.configure("[agent]\nmax_attempts = 2")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(AgentsamError, match=url):
            sample.run(OPENAI, base_url=url, settle=60)
    assert failures(sample) == [("transport_unreachable", "transient")] * 2


@pytest.mark.parametrize(
    ("name", "overflow"),
    [
        (OPENAI, error(400, code="context_length_exceeded")),
        (OPENAI, (413, "<html>413 Request Entity Too Large</html>")),
        (OPENAI, error(500, "Context size has been exceeded.")),
        (OPENAI, error(429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000")),
        (
            OPENAI,
            (400, '[{"error": {"message": "The input token count (9) exceeds the maximum"}}]'),
        ),
        (OPENAI, error(400, "This model's maximum prompt length is 8 but the request has 9")),
        (OPENAI, (200, [{"error": {"message": "Input is too long for requested model."}}])),
        (OPENAI, error(400, "Prompt exceeds max length", code="1261")),
        (ANTHROPIC, error(413, type="request_too_large")),
        (ANTHROPIC, messages("Half", finish="model_context_window_exceeded")),
        (
            OPENAI,
            error(
                400,
                "request (9000 tokens) exceeds the available context size (8192 tokens)",
                type="exceed_context_size_error",
            ),
        ),
        (
            ANTHROPIC,
            error(400, "prompt is too long: 9 tokens > 8 maximum", type="invalid_request_error"),
        ),
    ],
)
def test_an_overflow_is_sent_again_shorter_with_the_task_whole(sample, name, overflow):
    context = [ContextRef(id=f"c{n}", content="filler " * 2000) for n in range(5)]
    prompt = Prompt(objective="Fix add.", context=context, recap=["Mind the end."])
    with serving(overflow, SAYS[name]("Fits.")) as server:
        assert sample.run(name, base_url=server.url, prompt=prompt).text == "Fits."
    long, short = map(json.dumps, server.requests)
    assert len(short) < 0.75 * len(long) and "Fix add." in short and "Mind the end." in short
    assert short.count("<data ") == short.count("</data>") > 0
    assert failures(sample) == [("context_window_exceeded", "replan")]


def test_a_reply_at_the_length_limit_or_with_broken_arguments_does_nothing(sample):
    broken = FIX | {"arguments": '{"path": "calc.py", "old'}
    with serving(chat(call=FIX, finish="length"), chat(call=broken), chat("Sorry.")) as server:
        assert sample.run(OPENAI, base_url=server.url).tree == sample.first_tree
    told = [request["messages"][-1]["content"] for request in server.requests[1:]]
    assert "cut off" in told[0] and "not a JSON object" in told[1]


@pytest.mark.parametrize(
    "reply",
    [
        (500, {"error": "error parsing tool call: raw='ls -R', err=invalid character 'l'"}),
        (200, [{"error": {"code": 500, "message": "Failed to parse input at pos 9: <tool_call>"}}]),
        error(400, "Failed to call a function.", code="tool_use_failed"),
        chat(finish="function_call_filter: MALFORMED_FUNCTION_CALL"),
    ],
    ids=["ollama", "llama.cpp", "groq", "gemini"],
)
def test_a_tool_call_that_the_server_cannot_read_is_the_models_to_mend(sample, reply):
    with serving(reply, chat(call=FIX), chat("Fixed.")) as server:
        assert sample.file(sample.run("openai:local", base_url=server.url)) == FIXED
    assert "could not be read" in server.requests[1]["messages"][-1]["content"]
    assert not failures(sample)


def test_another_model_answers_while_the_breaker_is_open(sample):
    with (
        serving(error(503), error(503), chat("Mended.")) as first,
        serving(messages(call=FIX), messages("Stood in.")) as second,
    ):
        fallback = f"[[agent.fallbacks]]\nmodel = '{ANTHROPIC}'\nbase_url = '{second.url}'"
        sample.configure(f"[breakers]\nfailures = 2\ncooldown = '1h'\n{fallback}")
        result = sample.run(OPENAI, base_url=first.url, settle=5)
        assert (result.text, sample.file(result), len(first.requests)) == ("Stood in.", FIXED, 2)
        sample.clock.advance("1h")
        assert sample.run(OPENAI, base_url=first.url).text == "Mended."


def test_a_fallback_is_used_rather_than_sleeping_through_a_long_limit(sample):
    with (
        serving(error(429, headers={"Retry-After": "18000"})) as first,
        serving(messages(call=FIX), messages("Stood in.")) as second,
    ):
        sample.configure(f"[[agent.fallbacks]]\nmodel = '{ANTHROPIC}'\nbase_url = '{second.url}'")
        assert sample.run(OPENAI, base_url=first.url).text == "Stood in."
    assert len(first.requests) == 1


def test_the_key_goes_to_the_provider_and_never_to_the_store(sample, monkeypatch):
    monkeypatch.setenv("GATEWAY_KEY", "a-private-value")
    sample.configure("[agent]\napi_key_env = 'GATEWAY_KEY'")
    with serving(error(401, "a-private-value is wrong")) as server, pytest.raises(AgentsamError):
        sample.run(OPENAI, base_url=server.url)
    assert server.headers[0]["Authorization"] == "Bearer a-private-value"
    assert b"a-private-value" not in sample.stored()


def test_signatures_and_reasoning_come_back_after_a_restart_and_a_redaction(sample, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "tok-4f9a8b7c6d5e")
    ask = call("ask_user", question="Is it tok-4f9a8b7c6d5e?")
    first = chat(call=ask, signature="c2ln", reasoning="Hm, tok-4f9a8b7c6d5e.")
    with serving(first, chat("Thanks.")) as server:
        sample.start("openai:gemini-3-pro", base_url=server.url)
        sample.work()
        sample.app.answer(sample.id, "Yes.")
        assert sample.result().text == "Thanks."
    said = server.requests[1]["messages"][2]
    assert said["tool_calls"][0]["extra_content"] == {"google": {"thought_signature": "c2ln"}}
    assert (
        json.loads(said["tool_calls"][0]["function"]["arguments"])["question"]
        == "Is it [redacted]?"
    )
    assert said["reasoning_content"] == "Hm, [redacted]."
    assert b"4f9a8b7c6d5e" not in sample.stored()


def test_the_phase_of_a_message_comes_back(sample):
    sample.configure("[agent]\napi = 'responses'")
    status, events = responses("Looking.", phase="commentary")
    events[-1:] = [event | {"output_index": 1} for event in responses(call=FIX)[1][1:]]
    with serving((status, events), responses("Fixed.")) as server:
        sample.run("openai:gpt-5.5", base_url=server.url)
    assert "commentary" in [item.get("phase") for item in server.requests[1]["input"]]


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        ("openai:gpt-4o", "max_completion_tokens"),
        ("openai:qwen3", "max_tokens"),
        ("ollama:qwen3:8b", "max_tokens"),
        ("openrouter:openai/gpt-5", "max_tokens"),
        ("deepseek:deepseek-chat", "max_tokens"),
    ],
)
def test_each_provider_gets_its_own_profile_and_key(sample, monkeypatch, name, limit):
    monkeypatch.setenv(f"{name.partition(':')[0].upper()}_API_KEY", "its-own")
    sample.configure("[agent]\nmax_tokens = 99")
    with serving(chat(call=FIX), chat("Fixed.")) as server:
        assert sample.file(sample.run(name, base_url=server.url)) == FIXED
    assert [key for key, value in server.requests[0].items() if value == 99] == [limit]
    assert server.headers[0]["Authorization"] == "Bearer its-own"


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        (ANTHROPIC, messages("So far.", finish="pause_turn")),
        (ANTHROPIC, messages()),
        (OPENAI, chat()),
        (OPENAI, chat(call=FIX, finish="eos")),
    ],
)
def test_a_pause_an_empty_reply_or_an_unknown_finish_reason_is_no_failure(sample, name, reply):
    with serving(reply, SAYS[name]("Whole.")) as server:
        assert sample.run(name, base_url=server.url).text == "Whole."
    assert not failures(sample)


@pytest.mark.parametrize(
    ("headers", "waits"), [({}, [60] * 4), ({"Retry-After": "1"}, [1, 1, 60, 60])]
)
def test_a_rate_limit_is_waited_out_by_the_minute(sample, clock, headers, waits):
    with serving(*[error(429, headers=headers)] * 4, chat("Back.")) as server:
        sample.start(OPENAI, base_url=server.url)
        assert waits_of(sample, clock) == waits and sample.result().text == "Back."


@pytest.mark.slow
def test_a_stream_that_keeps_delivering_outlasts_the_timeout(sample):
    with serving(chat("So that loading the SDK is not what times out.")) as server:
        sample.run(OPENAI, base_url=server.url)
    sample.configure("[timeouts]\nmodel_call_timeout = 2")
    sample = Sample(sample.root, sample.clock)
    with serving(chat(*["a", lambda: time.sleep(0.25)] * 12)) as server:
        assert sample.run(OPENAI, base_url=server.url).text == "a" * 12
    sample.app.close()


def test_what_the_model_learnt_outlasts_the_turns_that_no_longer_fit(sample):
    sample.configure("[agent]\ntools = ['read_file']")
    sample.write({"big.txt": "".join(f"line {number:014}\n" for number in range(900))})
    reads = [chat(call=call("read_file", path="big.txt", start_line=n)) for n in (1, 201, 401)]
    overflow = error(400, code="context_length_exceeded")
    with serving(*reads, overflow, chat("The bug is in add."), chat("Done.")) as server:
        assert sample.run(OPENAI, base_url=server.url).text == "Done."
    asked, after = server.requests[-2:]
    # Gemma's and Mistral's templates refuse two user messages in a row.
    assert [message["role"] for message in after["messages"][:3]] == ["system", "user", "assistant"]
    assert asked["tool_choice"] == "none" and "line 00000000000001" in json.dumps(asked)
    assert "The bug is in add." in json.dumps(after) and "line 00000000000001" not in json.dumps(
        after
    )


@pytest.mark.parametrize(
    ("name", "reply"), [(OPENAI, error(500)), (ANTHROPIC, error(529, type="overloaded_error"))]
)
def test_an_outage_is_waited_out_for_minutes_after_one_quick_retry(sample, clock, name, reply):
    with serving(*[reply] * 4, SAYS[name]("Back.")) as server:
        sample.start(name, base_url=server.url)
        first, *later = waits_of(sample, clock)
    assert first <= 1 and later == [20, 180, 900] and sample.result().text == "Back."


def test_a_lost_connection_is_an_outage_only_where_the_address_has_answered(sample, clock):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        sample.start(OPENAI, base_url=f"http://127.0.0.1:{unused.getsockname()[1]}")
        assert sum(waits_of(sample, clock)) <= 15
    with serving(chat(call=call("wait", seconds=60))) as server:
        sample.start(OPENAI, base_url=server.url)
        sample.work()
    assert waits_of(sample, clock)[-2:] == [180, 900]


def test_an_outage_is_not_waited_out_while_there_is_a_fallback(sample, clock):
    with serving(error(500)) as first, serving(messages("Stood in.")) as second:
        sample.configure(f"[[agent.fallbacks]]\nmodel = '{ANTHROPIC}'\nbase_url = '{second.url}'")
        sample.start(OPENAI, base_url=first.url)
        assert sum(waits_of(sample, clock)) <= 15 and sample.result().text == "Stood in."


@pytest.mark.parametrize("ending", ["completed", "incomplete"])
def test_reasoning_is_not_sent_back_without_the_item_that_followed_it(sample, ending):
    """OpenAI refuses that. It is all that a reply holds when the model thinks up to the limit."""
    sample.configure("[agent]\napi = 'responses'")
    status, (created, *_, ended) = responses()
    item = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2ln"}
    response = ended["response"] | {"output": [item], "status": ending}
    if ending == "incomplete":
        response["incomplete_details"] = {"reason": "max_output_tokens"}
    events = [
        created,
        {"type": "response.output_item.added", "item": item, "output_index": 0},
        {"type": "response.output_item.done", "item": item, "output_index": 0},
        {"type": f"response.{ending}", "response": response},
    ]
    with serving((status, events), responses("Done.")) as server:
        assert sample.run("openai:gpt-5.5", base_url=server.url).text == "Done."
    assert "rs_1" not in json.dumps(server.requests[1])
    assert not failures(sample)
