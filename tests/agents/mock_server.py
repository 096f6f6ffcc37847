"""An HTTP server on loopback that gives prepared replies in turn, and the last one ever after."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        reply = server.replies[min(len(server.requests), len(server.replies) - 1)]
        server.requests.append(json.loads(body or "{}"))
        server.headers.append(self.headers)
        if server.log:
            Path(server.log).write_text(json.dumps(server.requests))
        if reply is None:
            server.closing.wait()
            return
        status, content, *headers = reply
        kind = "text/event-stream" if isinstance(content, list) else "application/json"
        self.send_response(status)
        for name, value in {"Content-Type": kind, **dict(*headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        for part in content if isinstance(content, list) else [content]:
            if callable(part):
                part()
            elif isinstance(part, dict) and isinstance(content, list):
                name = f"event: {part['type']}\n" if "type" in part else ""
                self.wfile.write(f"{name}data: {json.dumps(part)}\n\n".encode())
            else:
                self.wfile.write((part if isinstance(part, str) else json.dumps(part)).encode())

    do_GET = do_POST

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(*replies, port=0, log=None):
    """A reply is (status, content[, headers]), or None for silence. A list is sent as events.

    `log` is a file for the requests, which a process that is killed could not write at its end.
    """
    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        server.replies, server.requests, server.headers, server.log = replies, [], [], log
        server.url, server.closing = f"http://127.0.0.1:{server.server_port}", threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
