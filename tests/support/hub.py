"""A stand-in for the hub, with the repository acme/tiny and those that a test lists.

Like the real one, it limits requests in windows of five minutes, lists files in pages, redirects small files
within itself, and redirects weights to signed addresses on a second host, which expire after an hour.
"""

import contextlib
import functools
import hashlib
import json
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, parse_qsl, quote, unquote, urlsplit

from app.control import commands
from app.jobs import Job
from tests.support.hub_search import answer_search

COMMIT = "1" * 40
WEIGHTS = "model.safetensors"
WINDOW_S = 300


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: object
    kind: str  # "search", "info", "tree", "resolve", "cache" (of small files), "cdn" or "other"
    is_proxied: bool
    repeated: dict = field(default_factory=dict)  # each name of the query with all its values

    @property
    def is_for_weights(self):
        return self.path.endswith((".safetensors", ".gguf"))


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)  # one that is None is left out
    cut: int | None = None  # the connection ends after this many bytes of the body
    stalls: bool = False  # and before it does, it is silent until `may_close` is set


def refusal(status, code):
    return Reply(status, b'{"error": "no"}', {"X-Error-Code": code})


@functools.lru_cache(256)
def _ids(path, *version):
    data = path.read_bytes()
    return hashlib.sha256(data).hexdigest(), hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest()


class Hub:
    def __init__(self, folder):
        self.folder, self.address, self.cdn = folder, "", ""
        self.listed = {}  # further repositories, as `Repository` by id
        self.prefix = ""  # the path under which a mirror serves
        self.revisions = {"main", COMMIT}
        self.gate = None  # the only token that may download
        self.limits = {"api": 500, "resolvers": 3000}
        self.page_size, self.address_lasts_s = 1000, 3600
        self.redirects = self.ranges = True
        self.skipped_s = 0.0  # tests move its clock on instead of waiting
        # Each may change the weights that are sent: of a whole download, and of a range with an end.
        self.alter = self.alter_span = lambda data: data
        self.intercept = lambda request: None  # may answer instead
        self.edit = lambda request, reply: None  # may change the answer
        self.may_close = threading.Event()
        self.may_close.set()
        self.requests, self.starts, self.spans, self.sent_bytes = [], [], [], 0
        self.tokens, self.cdn_tokens = set(), set()
        self.lock, self._used, self._started = threading.Lock(), Counter(), time.monotonic()

    def now(self):
        return time.monotonic() - self._started + self.skipped_s

    def hold_after(self, size):
        """Sends no more weights after so many bytes, until the returned function is called."""

        def intercept(request):
            if request.kind == "cdn" and self.sent_bytes > size:
                self.may_close.wait(60)

        self.may_close.clear()
        self.intercept = intercept
        return self.may_close.set

    def count(self, kind):
        return sum(request.kind == kind for request in self.requests)

    def answer(self, request):
        self.requests.append(request)
        (self.cdn_tokens if request.kind == "cdn" else self.tokens).add(request.headers["Authorization"])
        is_allowed, headers = self._charge(request)
        reply = (self.intercept(request) or self._serve(request)) if is_allowed else Reply(429)
        reply.headers = {"Content-Length": len(reply.body)} | headers | reply.headers
        self.edit(request, reply)
        return reply

    def _charge(self, request):
        if request.kind == "cdn":
            return True, {}
        bucket = "api" if request.kind in ("search", "info", "tree") else "resolvers"
        window, passed = divmod(self.now(), WINDOW_S)
        with self.lock:
            self._used[bucket, window] += 1
            left = self.limits[bucket] - self._used[bucket, window]
        return left >= 0, {
            "RateLimit": f'"{bucket}";r={max(left, 0)};t={int(WINDOW_S - passed)}',
            "RateLimit-Policy": f'"fixed window";"{bucket}";q={self.limits[bucket]};w={WINDOW_S}',
        }

    def _serve(self, request):
        if request.kind == "other":
            return Reply(404)
        if request.kind == "search":
            return Reply(*answer_search(self.listed, request.repeated))
        if request.kind == "cdn":
            if float(request.query["Expires"]) < self.now():
                return Reply(403, b"<Error>Request has expired</Error>")
            # Its ETag looks like a SHA-256, and is another hash.
            return self._file(
                request, request.query["repo"], request.path.removeprefix("/cdn/"), {"ETag": f'"{"e" * 64}"'}
            )
        token = request.headers["Authorization"]
        name = next((name for name in ("acme/tiny", *self.listed) if f"/{name}/" in f"{request.path}/"), None)
        if name is None:
            return refusal(404, "RepoNotFound") if token else Reply(401)
        rest = request.path.partition(f"/{name}")[2].split("/")[1 if request.kind == "cache" else 2 :]
        if unquote(rest[0] if rest else "main") not in self.revisions:
            return refusal(404, "RevisionNotFound")
        if request.kind == "info":
            info = self.listed[name].info(name) if name in self.listed else {"id": name}
            info |= {"sha": COMMIT, "siblings": [{"rfilename": n} for n in self._names(name)]}
            return Reply(200, json.dumps(info).encode())
        if request.kind == "tree":
            return self._tree(request, name)
        if self.gate and token != f"Bearer {self.gate}":
            return refusal(403 if token else 401, "GatedRepo")
        return self._resolve(request, name, "/".join(rest[1:]))

    def _folder(self, repository):
        return self.listed[repository].folder if repository in self.listed else self.folder

    def _names(self, repository="acme/tiny"):
        folder = self._folder(repository)
        return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())

    def _facts(self, name, repository="acme/tiny"):
        found = (path := self._folder(repository) / name).stat()
        if stated := repository in self.listed and self.listed[repository].sizes.get(name):
            return stated, "a" * 64, "a" * 40
        return found.st_size, *_ids(path, found.st_size, found.st_mtime_ns)

    def _tree(self, request, repository):
        names, first, entries = self._names(repository), int(request.query.get("cursor", 0)), []
        for name in names[first : (after := first + self.page_size)]:
            size, sha256, git_id = self._facts(name, repository)
            entries.append({"type": "file", "path": name, "size": size, "oid": git_id})
            if name.endswith((".safetensors", ".gguf")):  # Git holds only a pointer to it
                entries[-1] |= {"oid": "0" * 40, "lfs": {"oid": sha256, "size": size, "pointerSize": 134}}
        link = f'<{self.address}{request.path}?recursive=true&cursor={after}>; rel="next"'
        return Reply(200, json.dumps(entries).encode(), {"Link": link} if after < len(names) else {})

    def _resolve(self, request, repository, quoted):
        if not (self._folder(repository) / unquote(quoted)).is_file():
            return refusal(404, "EntryNotFound")
        size, sha256, git_id = self._facts(unquote(quoted), repository)
        etag, headers = f'"{sha256 if request.is_for_weights else git_id}"', {"X-Repo-Commit": COMMIT}
        if request.kind == "cache" or not self.redirects:
            return self._file(request, repository, quoted, headers | {"ETag": etag})
        if not request.is_for_weights:
            location = f"/api/resolve-cache/models/{repository}/{COMMIT}/{quoted}?etag={quote(etag)}"
            return Reply(307, b"Redirecting", headers | {"Location": location})
        location = f"{self.cdn}/cdn/{quoted}?Expires={self.now() + self.address_lasts_s}&repo={repository}"
        return Reply(
            302, b"Found", headers | {"Location": location, "X-Linked-ETag": etag, "X-Linked-Size": size}
        )

    def _file(self, request, repository, quoted, headers):
        path = self._folder(repository) / unquote(quoted)
        wanted = request.headers["Range"] if self.ranges else None
        size = path.stat().st_size
        first, _, last = (wanted or "0-").removeprefix("bytes=").partition("-")
        start, end = int(first), min(int(last or size) + 1, size)
        if request.method == "HEAD":
            return Reply(200, b"", headers | {"Content-Length": size})
        with path.open("rb") as file:
            file.seek(start)
            data = file.read(end - start)
        if request.is_for_weights and last:
            self.spans.append((path.name, start, len(data)))
            data = self.alter_span(data)
        elif request.is_for_weights:
            self.starts.append(start)
            data = self.alter(data)
        headers = headers | {"Content-Length": end - start}
        headers |= {"Content-Range": f"bytes {start}-{end - 1}/{size}"} if wanted else {}
        is_cut = len(data) < end - start
        return Reply(206 if wanted else 200, data, headers, len(data) if is_cut else None, is_cut)


def _kind(path):
    if path == "/api/models":
        return "search"
    for kind, start in {"cdn": "/cdn/", "cache": "/api/resolve-cache/", "info": "/api/models/"}.items():
        if path.startswith(start):
            return "tree" if kind == "info" and "/tree/" in path else kind
    return "resolve" if "/resolve/" in path else "other"


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *arguments):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        hub, url = self.server.hub, urlsplit(self.path)
        path = url.path.removeprefix(hub.prefix)
        kind = _kind(path) if url.path.startswith((hub.prefix, "/cdn/")) and "//" not in url.path else "other"
        query, repeated = dict(parse_qsl(url.query)), parse_qs(url.query)
        reply = hub.answer(Request(self.command, path, query, self.headers, kind, bool(url.netloc), repeated))
        if reply.status:  # 0 sends nothing at all
            self.send_response_only(reply.status)
            for name, value in reply.headers.items():
                if value is not None:
                    self.send_header(name, value)
            self.end_headers()
        if self.command == "GET":
            with hub.lock:
                hub.sent_bytes += len(reply.body[: reply.cut])
            self.wfile.write(reply.body[: reply.cut])
        if reply.stalls:
            hub.may_close.wait(30)
        if not reply.status or reply.cut is not None or reply.headers["Content-Length"] is None:
            self.close_connection = True

    do_HEAD = do_GET


@contextlib.contextmanager
def _serving(hub, host):
    with ThreadingHTTPServer((host, 0), Handler) as server:
        server.hub = hub
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://{host}:{server.server_port}"
        finally:
            hub.may_close.set()
            server.shutdown()


@contextlib.contextmanager
def serving_hub(folder, tmp_path, host="127.0.0.1"):
    hub = Hub(folder)
    with _serving(hub, host) as hub.address, _serving(hub, host) as hub.cdn:
        hub.variables = {
            "HF_ENDPOINT": hub.address,
            "HF_HOME": str(tmp_path / "hf"),
            "HF_HUB_CACHE": str(tmp_path / "hf/hub"),
        }
        yield hub


def skip_waits(hub, monkeypatch):
    """A job's waits move the hub's clock on instead of taking time."""

    real_sleep = Job.sleep

    def sleep(job, seconds):
        if seconds >= 60:  # a command that only waits to be cancelled; downloads wait a second at a time
            real_sleep(job, seconds)
        job.check()
        with hub.lock:
            hub.skipped_s += seconds

    monkeypatch.setattr("app.jobs.Job.sleep", sleep)


def add_from(hub, node, source="acme/tiny", hear=lambda event: None, keep=None, **variables):
    return node.call(commands.Add(source, environment=hub.variables | variables, keep=keep), hear)


def first_times(count, reply, when=lambda request: True):
    """For `intercept`."""
    left = iter(range(count))
    return lambda request: reply if when(request) and next(left, None) is not None else None


def flipping(hub, name, offset, times=1):
    """Makes one byte of a file arrive wrong. Returns the list of the requests that it has happened to."""
    hit = []

    def edit(request, reply):
        start = int(reply.headers.get("Content-Range", "bytes 0-")[6:].partition("-")[0])
        is_file = request.path.endswith(name) and reply.status in (200, 206)
        if is_file and 0 <= (at := offset - start) < len(reply.body) and len(hit) < times:
            reply.body = reply.body[:at] + bytes([reply.body[at] ^ 1]) + reply.body[at + 1 :]
            hit.append(request)

    hub.edit = edit
    return hit
