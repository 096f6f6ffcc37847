import json
import os
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from agentsam import Usage, pollers
from agentsam.control import queues
from agentsam.system import background
from tests.engine.driving import fail, fast_forward, never, refused, types, unreachable, work
from tests.support import eventually, is_alive

UNTIL_GO = "echo $$ >> pids; until [ -e go ]; do sleep 0.02; done"
answers = []


def next_answer():
    return answers.pop(0)


def polling(app, check, *arguments, **options):
    @app.workflow
    async def watch(run):
        return await run.poll("watch", check, *arguments, **options)

    return app.start(watch)


def started_pids(folder):
    return eventually(lambda: (folder / "pids").exists() and (folder / "pids").read_text().split())


def ended(tmp_path):
    (folder,) = (tmp_path / ".agentsam/background").iterdir()
    return background.result(folder)


def test_scenario_01_waiting_for_a_job_calls_no_model_and_wakes_once(open_app, clock, tmp_path):
    async def job(run):
        await run.step("decide", lambda: "build it", reserve=Usage(model_calls=1))
        command = f"{UNTIL_GO}; seq 100000; echo $WORD; exit 7"
        env = os.environ | {"WORD": "finished"}
        await pollers.start_background(run, "build", command, cwd=tmp_path, env=env, max_output=200)
        return await pollers.wait_for_background(run, "build")

    for minute in range(10):
        app = open_app()
        run_id = app.start(app.workflow(job), run_id="job")
        assert work(app, run_id) == "waiting_external", minute
        clock.advance("1m")
    (tmp_path / "go").touch()
    eventually(lambda: ended(tmp_path))
    assert work(app, run_id) == "completed"
    result, receipt = app.result(run_id), app.receipt(run_id)
    assert result["exit_code"] == 7
    assert result["output"].endswith("finished\n") and len(result["output"]) < 300
    assert len(started_pids(tmp_path)) == receipt["usage"]["modelCalls"] == 1
    waiting = receipt["metrics"]["waiting"]
    assert (waiting["wakeups"], waiting["pollerChecks"], waiting["suspendedMs"]) == (1, 11, 600_000)
    assert not list((tmp_path / ".agentsam/background").iterdir())


def test_scenario_02_a_long_wait_uses_no_retry_attempts(app, clock):
    answers[:] = [None] * 50 + ["done"]
    run_id = polling(app, next_answer)
    assert fast_forward(app, clock, run_id) == "completed"
    metrics = app.receipt(run_id)["metrics"]
    assert (metrics["waiting"]["pollerChecks"], metrics["queue"]["delayedRetries"]) == (51, 0)
    checks = [e.created_at for e in app.events(app.tree(run_id)[1].id) if e.type == "poll.checked"]
    assert checks[1] - checks[0] <= 1000 and 30_000 <= checks[-1] - checks[-2] <= 60_000


@pytest.mark.parametrize("bound", [{"timeout": "5m"}, {"max_checks": 4}])
def test_scenario_02_an_endless_wait_stops_at_its_bound(app, clock, bound):
    run_id = polling(app, never, **bound)
    assert fast_forward(app, clock, run_id) == "failed"
    receipt = app.receipt(run_id)
    assert receipt["error"]["code"] == receipt["timeouts"][0]["type"] == "external_wait_timeout"
    (letter,) = queues.status(app)["deadLetters"]
    assert (letter["kind"], letter["rootRunId"]) == ("poll", run_id)
    (again,) = queues.redrive(app, None).values()
    assert work(app, again) == "waiting_external"


def test_a_poller_leaves_an_open_breaker_alone(open_app, clock):
    app = open_app("[breakers]\nfailures = 2\ncooldown = '1h'")
    run_id = polling(app, unreachable, breaker="host", timeout="50m")
    fast_forward(app, clock, run_id)
    assert app.receipt(run_id)["metrics"]["waiting"]["pollerChecks"] == 2


def test_a_check_that_is_broken_fails_the_wait_at_once(app):
    assert work(app, polling(app, fail)) == "failed"


def test_a_check_must_be_a_top_level_function(app):
    run_id = polling(app, lambda: True)
    work(app)
    assert "top level" in app.get(run_id).error.message


@pytest.mark.parametrize("kind", ["file", "command"])
def test_a_file_or_an_exit_status_is_waited_for(app, clock, tmp_path, kind):
    if kind == "file":
        run_id = polling(app, pollers.file_exists, tmp_path / "flag")
    else:
        run_id = polling(app, pollers.command_exits, ["ls", "flag"], 0, str(tmp_path))
    assert work(app, run_id) == "waiting_external"
    (tmp_path / "flag").touch()
    assert fast_forward(app, clock, run_id) == "completed"
    assert "flag" in json.dumps(app.result(run_id))


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            served.tokens.append(self.headers["Authorization"])
            status, body = served.replies.pop(0)
            self.send_response(status)
            self.send_header("Retry-After", "600")
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.tokens, served.url = [], f"http://127.0.0.1:{served.server_port}/"
        threading.Thread(target=served.serve_forever, args=[0.01]).start()
        yield served
        served.shutdown()


def test_an_http_status_is_waited_for_and_retry_after_is_honoured(app, clock, server):
    server.replies = [(404, ""), (429, ""), (200, "")]
    run_id = polling(app, pollers.http_status, server.url)
    assert fast_forward(app, clock, run_id) == "completed"
    assert 600_000 <= app.get(run_id).latency_ms <= 601_000


def test_a_json_field_is_waited_for(app, clock, server, monkeypatch):
    monkeypatch.setenv("CI_TOKEN", "opensesame")
    done = {"jobs": [{"state": "done"}]}
    bodies = ["<html>", "{}", '{"jobs": [{"state": "busy"}]}', json.dumps(done)]
    server.replies = [(200, body) for body in bodies]
    run_id = polling(app, pollers.json_field, server.url, "jobs.0.state", ["done"], "CI_TOKEN")
    fast_forward(app, clock, run_id)
    assert app.result(run_id) == done
    assert server.tokens == ["Bearer opensesame"] * 4


def test_a_refusal_or_a_bad_url_is_not_polled_again(server):
    server.replies = [(403, "")]
    with refused("permission_denied"):
        pollers.http_status(server.url)
    with refused("input_invalid"):
        pollers.http_status("no url")


@pytest.fixture
def serving(app, tmp_path):
    @app.workflow
    async def serve(run):
        await pollers.start_background(run, "server", UNTIL_GO, cwd=tmp_path)
        return await pollers.wait_for_background(run, "server")

    run_id = app.start(serve)
    assert work(app, run_id) == "waiting_external"
    yield run_id
    (tmp_path / "go").touch()


def test_a_background_command_is_killed_when_its_run_ends(app, serving, tmp_path):
    (pid,) = started_pids(tmp_path)
    assert is_alive(pid)
    app.cancel(serving)
    work(app)
    assert not is_alive(pid)


def test_a_lost_supervisor_is_a_typed_failure_and_a_retry_starts_over(
    app, clock, serving, tmp_path
):
    def parent(pid):
        return int(subprocess.check_output(["ps", "-o", "ppid=", "-p", str(pid)]))

    (pid,) = started_pids(tmp_path)
    os.kill(detached := parent(parent(pid)), signal.SIGKILL)
    eventually(lambda: not is_alive(pid) and not is_alive(detached))
    fast_forward(app, clock, serving)
    assert app.get(serving).error.code == "supervisor_lost"
    (tmp_path / "go").touch()
    again = app.retry(serving)
    eventually(lambda: clock.advance(10) or work(app, again) == "completed")
    assert len(started_pids(tmp_path)) == 2 and "poll.completed" in types(app, again)


def test_starting_a_background_command_again_does_nothing(tmp_path):
    folder = tmp_path / "job"
    command = {"argv": ["sh", "-c", UNTIL_GO], "cwd": str(tmp_path)}
    background.start(folder, **command)
    background.start(folder, **command)
    (tmp_path / "go").touch()
    eventually(lambda: background.result(folder))
    background.start(folder, **command)
    assert (background.result(folder).exit_code, len(started_pids(tmp_path))) == (0, 1)


def test_a_background_command_has_a_timeout_of_its_own(tmp_path):
    background.start(tmp_path, argv=["sleep", "600"], timeout=0.01)
    assert eventually(lambda: background.result(tmp_path)).timed_out
