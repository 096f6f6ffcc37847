"""A real nats-server, and a stand-in for Cloudflare Queues that keeps its documented limits."""

import base64
import json
import os
import re
import socket
import subprocess
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

from tests.support import eventually, free_port, require_program

TOKEN = "token-of-the-stand-in"
TWELVE_HOURS = 12 * 3600


class Nats:
    def __init__(self, folder):
        program = require_program("nats-server", f"{os.environ['PATH']}:/usr/sbin")
        self._port = free_port()
        self._command = [program, "-js", "-a", "127.0.0.1", "-p", str(self._port), "-sd", folder]
        self._command += ["--auth", TOKEN]
        self.settings = f'[transport]\nkind = "nats"\nurl = "nats://localhost:{self._port}"\n'
        self.start()

    def start(self):
        self._process = subprocess.Popen(self._command, stderr=subprocess.DEVNULL)
        eventually(self._accepts)

    def _accepts(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0

    def stop(self):
        self._process.kill()
        self._process.wait()

    close = stop


@dataclass
class Queued:
    body: str
    visible_at: float
    attempts: int = 0
    leases: list = field(default_factory=list)


class Cloudflare:
    """The queue "jobs" gives a message up after three retries, to the queue "dead"."""

    def __init__(self):
        self.queues = defaultdict(list)
        self.skipped_seconds = 0
        self._down = False
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.service = self
        threading.Thread(target=self._server.serve_forever, args=[0.02]).start()
        self.settings = (
            f'[transport]\nkind = "cloudflare"\nurl = "http://127.0.0.1:{self._server.server_port}"\n'
            'account_id = "acme"\nqueue_id = "jobs"\ndead_letter_queue_id = "dead"\n'
        )

    def start(self):
        self._down = False

    def stop(self):
        self._down = True

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, path, authorization, raw):
        route = re.fullmatch(r"/accounts/acme/queues/(jobs|dead)/messages/(batch|pull|ack)", path)
        if self._down or not route or authorization != f"Bearer {TOKEN}":
            return (503 if self._down else 401 if route else 404), None
        try:
            assert len(raw) <= 256_000
            with self._lock:
                return 200, getattr(self, f"_{route[2]}")(self.queues[route[1]], **json.loads(raw))
        except (AssertionError, TypeError):
            return 400, None

    def _after(self, seconds=0):
        assert 0 <= seconds <= TWELVE_HOURS
        return time.monotonic() + self.skipped_seconds + seconds

    def _batch(self, queue, messages):
        assert 1 <= len(messages) <= 100
        queue += [self._message(**message) for message in messages]

    def _message(self, body, content_type="json", delay_seconds=0):
        if content_type == "json":
            body = base64.b64encode(json.dumps(body).encode()).decode()
        assert len(body.encode()) <= 128_000
        return Queued(body, self._after(delay_seconds))

    def _pull(self, queue, batch_size=5, visibility_timeout_ms=30_000):
        assert 1 <= batch_size <= 100
        pulled = []
        for message in [m for m in queue if m.visible_at <= self._after()][:batch_size]:
            if message.attempts > 3:
                queue.remove(message)
                self.queues["dead"].append(Queued(message.body, 0))
                continue
            message.attempts += 1
            message.visible_at = self._after(visibility_timeout_ms / 1000)
            message.leases.append(lease := uuid4().hex)
            pulled.append({"body": message.body, "attempts": message.attempts, "lease_id": lease})
        return {"messages": pulled, "message_backlog_count": len(queue)}

    def _ack(self, queue, acks=(), retries=()):
        """A late acknowledgement is accepted, as by the service."""
        leased = {lease: message for message in queue for lease in message.leases}
        for retry in retries:
            if message := leased.get(retry["lease_id"]):
                message.visible_at = self._after(retry.get("delay_seconds", 0))
        acked = {ack["lease_id"] for ack in acks}
        queue[:] = [message for message in queue if acked.isdisjoint(message.leases)]
        return {"ackCount": len(acks), "retryCount": len(retries)}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        status, result = self.server.service.answer(self.path, self.headers["Authorization"], raw)
        errors = [] if status == 200 else [{"code": status, "message": self.responses[status][0]}]
        body = json.dumps({"success": not errors, "errors": errors, "result": result}).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
