"""A stand-in for the hub on loopback, which has one repository: acme/tiny."""

import contextlib
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

COMMIT = "1" * 40
WEIGHTS = "model.safetensors"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        hub, path = self.server, urlsplit(self.path).path
        hub.tokens.add(self.headers["Authorization"])
        if "acme/tiny" not in path or hub.status != 200:
            return self.reply(404 if hub.status == 200 else hub.status, b"")
        if path.startswith("/api/"):
            siblings = [
                {"rfilename": file.relative_to(hub.folder).as_posix()} for file in hub.folder.rglob("*.*")
            ]
            return self.reply(
                200, json.dumps({"id": "acme/tiny", "sha": COMMIT, "siblings": siblings}).encode()
            )
        data = (hub.folder / path.partition("/resolve/")[2].partition("/")[2]).read_bytes()
        headers = {"ETag": f'"{hashlib.sha256(data).hexdigest()}"', "X-Repo-Commit": COMMIT}
        if self.command == "HEAD" or not path.endswith((".safetensors", ".gguf")):
            return self.reply(200, data, headers, hub.claimed_size if path.endswith(WEIGHTS) else None)
        first, _, last = (self.headers["Range"] or "").removeprefix("bytes=").partition("-")
        if last:
            part = data[int(first) : int(last) + 1] if hub.ranges else data
            hub.spans.append((path.rpartition("/")[2], int(first), len(part)))
            return self.reply(206 if hub.ranges else 200, hub.alter_span(part), headers)
        start = int((self.headers["Range"] or "0").removeprefix("bytes=").rstrip("-")) * hub.ranges
        hub.starts.append(start)
        self.reply(206 if start else 200, hub.alter(data[start:]), headers, len(data) - start)
        return hub.may_close.wait(30)

    do_HEAD = do_GET

    def reply(self, status, body, headers=None, length=None):
        self.send_response(status)
        for name, value in {"Content-Length": length or len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)


@contextlib.contextmanager
def serving_hub(folder, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.status, server.ranges = folder, 200, True
        server.tokens, server.starts, server.alter, server.claimed_size = set(), [], lambda data: data, None
        server.spans, server.alter_span = [], lambda data: data
        server.may_close = threading.Event()
        server.may_close.set()
        server.variables = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": tmp_path / "hf",
            "HF_HUB_CACHE": tmp_path / "hf/hub",
        }
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.may_close.set()
        server.shutdown()
