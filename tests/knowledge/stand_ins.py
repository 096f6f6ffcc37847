"""Loopback stand-ins for an OpenAI-compatible embedder, Vectorize and AI Search."""

import json
import re
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DIMENSIONS = 256
SYNONYMS = {"automobile": "car", "halt": "brake", "canine": "dog"}


def vector_of(model, text):
    """A bag of words that knows a few synonyms. Each model has other positions for them."""
    vector = [0.0] * DIMENSIONS
    for word in re.findall(r"[a-z]+", text.lower()):
        place = zlib.crc32(SYNONYMS.get(word, word).encode()) + zlib.crc32(model.encode())
        vector[place % DIMENSIONS] += 1
    return vector


class Services(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.batches = []
        """The texts of each embedding call that was answered."""
        self.requests = []
        self.tokens = []
        self.intercept = lambda path: None
        """May return a status, a body and headers to send instead."""
        self.vectors = {}
        self.passages = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def texts(self):
        return [text for batch in self.batches for text in batch]

    def answer(self, path, content_type, body):
        if path == "/v1/embeddings":
            request = json.loads(body)
            self.batches.append(request["input"])
            rows = [
                {"index": at, "embedding": vector_of(request["model"], text)}
                for at, text in enumerate(request["input"])
            ]
            return {"data": rows[::-1], "usage": {"total_tokens": 10 * len(rows)}}
        if path == "/accounts/acct/vectorize/v2/indexes/code/upsert":
            assert content_type == "application/x-ndjson"
            for row in map(json.loads, body.splitlines()):
                assert len(row["id"].encode()) <= 64
                self.vectors[row["id"]] = row
            return {"success": True, "result": {"mutationId": "m"}}
        if path == "/accounts/acct/vectorize/v2/indexes/code/delete_by_ids":
            for id in json.loads(body)["ids"]:
                self.vectors.pop(id, None)
            return {"success": True, "result": {"mutationId": "m"}}
        if path == "/accounts/acct/vectorize/v2/indexes/code/query":
            query = json.loads(body)
            assert query["topK"] <= 100
            matches = [
                {"id": id, "score": sum(map(float.__mul__, query["vector"], row["values"]))}
                for id, row in self.vectors.items()
                if row["namespace"] == query["namespace"]
            ]
            matches.sort(key=lambda match: -match["score"])
            return {"success": True, "result": {"matches": matches[: query["topK"]]}}
        assert path == "/accounts/acct/ai-search/namespaces/default/instances/docs/search"
        assert json.loads(body)["query"]
        chunks = [
            {"id": key, "type": "text", "score": 0.5, "text": text, "item": {"key": key}}
            for key, text in self.passages
        ]
        return {"success": True, "result": {"chunks": chunks}}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["content-length"]))
        server.requests.append(self.path)
        server.tokens.append(self.headers["authorization"])
        status, reply, headers = server.intercept(self.path) or (
            200,
            server.answer(self.path, self.headers["content-type"], body),
            {},
        )
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


def configure(root, services, *, semantic=True, cloudflare=None, **settings):
    """The settings file ignores itself in git, so that changing it changes no chunk."""
    defaults = {"provider": "openai", "model": "first", "dimensions": DIMENSIONS}
    sections = {}
    if semantic:
        sections["semantic"] = defaults | {"base_url": f"{services.url}/v1"} | settings
    if cloudflare:
        sections["cloudflare"] = {"account_id": "acct", "base_url": services.url} | cloudflare
    lines = []
    for name, values in sections.items():
        lines += [f"[knowledge.{name}]", *(f"{k} = {json.dumps(v)}" for k, v in values.items())]
    (root / "agentsam.toml").write_text("\n".join(lines))
    with open(root / ".gitignore", "a") as ignore:
        ignore.write("" if ignore.tell() else "agentsam.toml\n.gitignore\n")
