import json
import logging
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from agentsam import Retry
from agentsam.store import endings
from tests.engine.driving import database, refused, unreachable
from tests.support import agentsam


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/v1/traces":
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                self.server.spans += resource.scope_spans[0].spans
                self.server.services.add(facts(resource.resource)["service.name"])
        else:
            for resource in ExportMetricsServiceRequest.FromString(body).resource_metrics:
                self.server.metrics += resource.scope_metrics[0].metrics
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


def facts(holder):
    return {pair.key: pair.value.string_value or pair.value.int_value for pair in holder.attributes}


@pytest.fixture
def collector(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Collector) as server:
        server.spans, server.metrics, server.services = [], [], set()
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("AGENTSAM_TELEMETRY", "traces,metrics")
        yield server
        server.shutdown()


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/runs.db"


async def notes(run):
    return await run.step("write", lambda: "the secret notes")


async def release(run):
    await run.approval("ship", "Ship?")
    return await run.join(await run.spawn("notes", notes))


async def doomed(run):
    await run.step("call", unreachable, retry=Retry(max_attempts=2, initial_delay=0))


def test_one_trace_follows_a_run_across_a_wait_a_child_and_three_processes(
    collector, new_app, url, clock
):
    first, person, second = (new_app(url, "", release, notes, clock=clock) for _ in "123")
    run_id = first.start(release)
    first.work(until_idle=True)
    first.close()
    clock.advance("9h")
    person.approve(run_id)
    person.close()
    second.work(until_idle=True)
    second.close()

    assert collector.services == {"agentsam"}
    assert len({span.trace_id for span in collector.spans}) == 1
    by_id = {span.span_id: span for span in collector.spans}
    assert len(by_id) == len(collector.spans)
    edges = {
        (by_id[span.parent_span_id].name if span.parent_span_id else None, span.name)
        for span in collector.spans
    }
    assert edges >= {
        (None, "run release"),
        ("run release", "queued"),
        ("run release", "running"),
        ("run release", "awaiting_approval"),
        ("run release", "run notes"),
        ("run notes", "step write"),
    }
    hours = {
        s.name: (s.end_time_unix_nano - s.start_time_unix_nano) / 3.6e12 for s in by_id.values()
    }
    assert hours["awaiting_approval"] == hours["run release"] == 9
    assert "secret" not in str(collector.spans)


def test_failures_mark_their_spans_and_are_counted(collector, new_app, url, clock, monkeypatch):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "builds")
    app = new_app(url, "", doomed, notes, clock=clock)
    app.start(doomed), app.start(notes), app.start(notes), app.start(notes, delay=60)
    app.work(until_idle=True)
    app.close()

    assert collector.services == {"builds"}
    failed = [span.name for span in collector.spans if span.status.message]
    assert failed == ["step call", "step call", "run doomed"]
    metrics = {metric.name.removeprefix("agentsam."): metric for metric in collector.metrics}
    ended = {facts(p)["status"]: p.as_int for p in metrics["runs.ended"].sum.data_points}
    assert ended == {"completed": 2, "failed": 1}
    steps = {facts(p)["outcome"]: p.count for p in metrics["step.duration"].histogram.data_points}
    assert steps == {"completed": 2, "retry_scheduled": 1, "failed": 1}
    held = {tuple(facts(p).values()): p.as_int for p in metrics["queue.runs"].gauge.data_points}
    assert {key: count for key, count in held.items() if count} == {
        ("agent_runs", "waiting"): 1,
        ("dlq", "deadLetters"): 1,
    }


def test_nothing_is_exported_unless_it_is_asked_for(collector, new_app, url, monkeypatch):
    monkeypatch.delenv("AGENTSAM_TELEMETRY")
    app = new_app(url, "", notes)
    app.start(notes)
    app.work(until_idle=True)
    app.close()
    assert collector.spans == collector.metrics == []
    monkeypatch.setenv("AGENTSAM_TELEMETRY", "logs")
    with refused("input_invalid", "traces and metrics, not 'logs'"):
        new_app(url).runs()


def test_only_what_was_committed_is_logged(new_app, url, caplog):
    app = new_app(url, "", notes)
    run_id = app.start(notes)
    caplog.set_level(logging.INFO, "agentsam")

    def cancel_and_fail(tx):
        endings.cancel(tx, run_id)
        raise ValueError

    database(app).write_each([cancel_and_fail, lambda tx: endings.cancel(tx, run_id)])
    logged = [(record.agentsam["seq"], record.agentsam["event"]) for record in caplog.records]
    assert logged == [(2, "run.cancel_requested"), (3, "run.cancelled")]


def test_a_worker_logs_one_json_line_for_each_event(new_app, url, tmp_path):
    (tmp_path / "flows.py").write_text(
        "from agentsam import App\napp = App()\n@app.workflow\nasync def notes(run):\n"
        "    await run.step('write', lambda: 'the secret notes')\n"
    )
    run_id = new_app(url, "", notes).start(notes)
    env = {"AGENTSAM_DATABASE_URL": url, "AGENTSAM_LOG": "JSON"}
    done = agentsam("worker", "--app", "flows:app", "--until-idle", cwd=tmp_path, env=env)
    lines = [json.loads(line) for line in done.stderr.splitlines()]
    assert [
        (line["run_id"], line["event"]) for line in lines if line["event"] != "step.started"
    ] == [(run_id, event) for event in ("run.started", "step.completed", "run.completed")]
    assert "secret" not in done.stderr
