"""The providers' real SDKs against a server on loopback."""

import json
import socket

import pytest

from agentsam import AgentsamError, Budget
from agentsam.contracts.documents import ContextRef
from agentsam.contracts.prompt import Prompt
from tests.agents.mock_server import serving
from tests.agents.replies import chat, error, messages, responses
from tests.agents.sample import FIX, FIXED, Sample
from tests.support import eventually

OPENAI, ANTHROPIC = "openai:gpt-4o", "anthropic:claude-sonnet-5-5"
SAYS = {OPENAI: chat, ANTHROPIC: messages}
BOTH = pytest.mark.parametrize("name", SAYS)


def cut_off(reply):
    return reply[0], reply[1][:-2]


def failures(sample):
    events = sample.events("step.retry_scheduled") + sample.events("step.failed")
    return [(e.data["error"]["code"], e.data["error"]["retryClass"]) for e in events]


@BOTH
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
        assert sample.work().status == "retry_scheduled" and len(server.requests) == 1
        sample.work(1)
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
