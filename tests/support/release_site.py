"""A site on loopback that announces a newer release, behind a redirect."""

import contextlib
import http.server
import json
import threading

NEWER = {"format": 1, "version": "10.0.1", "page": "https://example.org/potluck"}


class Latest(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.requestline + str(self.headers))
        self.send_response(302 if self.path == "/latest" else 200)
        self.send_header("Location", "/latest.json")
        self.end_headers()
        self.wfile.write(self.server.body * (self.path != "/latest"))

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serving_release():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Latest) as server:
        server.requests, server.body = [], json.dumps(NEWER).encode()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
