"""Serves the API on a thread of its own."""

import asyncio
import logging
import socket
import threading
from collections.abc import Callable

from aiohttp import web
from aiohttp.http import HttpProcessingError

from app.api.queue import RequestQueue
from app.api.routes import Routes, is_loopback
from app.config.settings import Profile
from app.errors import PotluckError
from app.messages.chat import ChatCode
from app.schema.requests import RunOptions

_SHUTDOWN_S = 1.0
log = logging.getLogger(__name__)
# The error about a malformed request quotes it, and the log must hold no text of a chat and no key.
log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


def _listen(host: str, port: int) -> socket.socket:
    if not is_loopback(host):
        raise PotluckError(ChatCode.API_NOT_ON_LOOPBACK(host=host))
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError:
        raise PotluckError(ChatCode.API_PORT_IN_USE(port=port)) from None


class ApiServer:
    def __init__(
        self,
        profile: Profile,
        host: str,
        port: int,
        key: Callable[[], str],
        run_options: Callable[[], RunOptions],
    ) -> None:
        """`key` and `run_options` are asked at each request."""
        host = "127.0.0.1" if host.lower() == "localhost" else host  # whatever the resolver makes of it
        listener = _listen(host, port)
        self.port: int = listener.getsockname()[1]
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.port}/v1"
        self._queue, self._loop = RequestQueue(profile, run_options), asyncio.new_event_loop()
        self._runner = web.AppRunner(
            Routes(profile, key, self._queue).application(),
            handler_cancellation=True,  # so that the work stops when its client leaves
            shutdown_timeout=_SHUTDOWN_S,
            auto_decompress=False,
            access_log=None,
            logger=log,
        )
        self._thread = threading.Thread(target=self._loop.run_forever, name="api", daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(listener), self._loop).result()

    async def _start(self, listener: socket.socket) -> None:
        await self._runner.setup()
        await web.SockSite(self._runner, listener).start()

    async def _stop(self) -> None:
        self._queue.close()
        await self._runner.cleanup()

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
