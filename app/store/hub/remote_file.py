"""Reads ranges of one file on the hub, over any number of connections."""

import contextlib
import re
from collections.abc import Callable, Iterator

import httpx2

from app.jobs import Job, Meter
from app.messages.hub import HubCode
from app.store.hub.client import HubClient
from app.store.hub.errors import RefusedError, TransientError, UnreachableError, WrongAnswerError
from app.store.hub.listing import FileFacts, is_compressed, is_web_page
from app.throttle import Throttle

_CONTENT_RANGE = re.compile(r"bytes[ =](\d{1,18})-\d+/(\d{1,18}|\*)", re.ASCII)


class _Body:
    """A response that is being read. `position` is that of its next byte in the file."""

    def __init__(self, response: httpx2.Response, pieces: Iterator[bytes], position: int) -> None:
        self.response, self._pieces, self.position = response, pieces, position
        self._pending = b""

    def peek(self) -> bytes:
        self._pending = self._pending or next(self._pieces, b"")
        return self._pending

    def read(self, limit: int) -> bytes:
        data, self._pending = self.peek()[:limit], self._pending[limit:]
        self.position += len(data)
        return data


class RemoteFile:
    """Any thread may read."""

    def __init__(
        self, client: HubClient, throttle: Throttle, revision: str, name: str, facts: FileFacts
    ) -> None:
        self._client, self._throttle, self.name, self.facts = client, throttle, name, facts
        self._url = client.file_url(revision, name)
        # Where the hub redirects to. Requests there do not count against its rate limit.
        self._address = self._url
        self.header = b""  # the file's first bytes, which are kept so that they are fetched once
        self.honours_ranges = True
        self._sends_ranges = True
        self._unfinished: list[_Body] = []  # of a server that ignores ranges, for the next read to go on with

    def close(self) -> None:
        while body := self._take_unfinished():
            body.response.close()

    def _take_unfinished(self) -> _Body | None:
        with contextlib.suppress(IndexError):
            return self._unfinished.pop()
        return None

    def read(self, start: int, end: int, job: Job) -> bytes:
        pieces: list[bytes] = []
        self.transfer(start, end, pieces.append, job)
        return b"".join(pieces)

    def transfer(self, start: int, end: int | None, sink: Callable[[bytes], object], job: Job) -> None:
        """Gives `sink` each byte from `start` to `end`, or to the end of the file, once and in order."""
        position, stop = start, self.facts.size if end is None else end

        def attempt() -> None:
            nonlocal position
            before = position
            try:
                with self._body(position, end) as body:
                    self._skip(body, position, job)
                    while position < stop:
                        sink(piece := self._next_piece(body, stop - position, job))
                        position += len(piece)
            except TransientError:
                if position == before:  # otherwise it is making headway, and the count of tries starts anew
                    raise

        while position < stop:
            self._client.retries.call(attempt, job)

    def _next_piece(self, body: _Body, limit: int, job: Job) -> bytes:
        if not (piece := body.read(limit)):
            raise TransientError(HubCode.STOPS_EARLY(name=self.name))
        self._throttle.spend(len(piece), job.sleep)
        job.check()
        return piece

    def _skip(self, body: _Body, position: int, job: Job) -> None:
        if body.position < position:
            meter = Meter(job, HubCode.SKIPPING(), position - body.position)
            while body.position < position:
                meter.advance(len(self._next_piece(body, position - body.position, job)))

    @contextlib.contextmanager
    def _body(self, start: int, end: int | None) -> Iterator[_Body]:
        """One that has reached no further than `start`."""
        body = self._take_unfinished()
        if body and body.position > start:
            body.response.close()
            body = None
        body = body or self._request(start, end)
        try:
            yield body
        except BaseException:
            body.response.close()
            raise
        if not self.honours_ranges and body.position < self.facts.size:
            self._unfinished.append(body)
            return
        with contextlib.closing(body.response), contextlib.suppress(TransientError):
            body.peek()  # reading to its end frees the connection for another request

    def _request(self, start: int, end: int | None) -> _Body:
        is_whole = (start, end) == (0, None) or not self._sends_ranges
        headers = {} if is_whole else {"Range": f"bytes={start}-{'' if end is None else end - 1}"}
        if (address := self._address) != self._url:
            try:
                return self._open(address, headers, start)
            except (RefusedError, WrongAnswerError):  # it has expired
                self._address = self._url
            except UnreachableError:  # the hub may know of another host
                self._address = self._url
                raise
        return self._open(self._url, headers, start)

    def _open(self, url: httpx2.URL, headers: dict[str, str], start: int) -> _Body:
        response, _ = self._client.open(url, headers)
        try:
            body = _Body(response, self._client.pieces(response), self._first_byte(response, start))
            if response.status_code != 206 and is_web_page(body.peek()):
                raise self._client.wrong_answer(response)
        except BaseException:
            response.close()
            raise
        if headers and response.status_code != 206 and "Content-Range" not in response.headers:
            self.honours_ranges = False
        self._address = response.url
        return body

    def _first_byte(self, response: httpx2.Response, start: int) -> int:
        """Where in the file the response begins. Raises if it is not of this file."""
        size = str(self.facts.size)
        if match := _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", "")):
            if match[2] in (size, "*") and int(match[1]) <= start:
                return int(match[1])
            if is_compressed(response):  # a range of the compressed file is of no use
                self.honours_ranges = self._sends_ranges = False
        elif response.status_code == 206:
            return start
        elif is_compressed(response) or response.headers.get("Content-Length", size) == size:
            return 0
        raise self._client.wrong_answer(response)
