"""Chooses the proxy for each address, as curl does.

httpx2 refuses to start if any proxy variable has a scheme that it does not know, even one that no request
would use, and it reads only this process's environment.
"""

import contextlib
import functools
import ipaddress
import re
import ssl
import urllib.request
from collections.abc import Mapping

import httpx2
import socksio

from app.messages.hub import HubCode
from app.store.hub.errors import HubError

PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")


@functools.cache
def _tls() -> ssl.SSLContext:
    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        raise HubError(HubCode.CERTIFICATES_UNREADABLE(reason=error.strerror or error)) from None


def _is_exempt(url: httpx2.URL, no_proxy: str) -> bool:
    """An entry is a network, an address, or a domain that may begin with `.` or `*.`. A port may follow."""
    port = url.port or (443 if url.scheme == "https" else 80)
    for entry in re.split(r"[,;\s]+", no_proxy.lower()):
        entry = entry.rpartition("://")[2].rstrip("/").replace("[", "").replace("]", "")
        entry = entry.removesuffix(f":{port}")
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(url.host) in ipaddress.ip_network(entry, strict=False):
                return True
        if entry == "*" or ((domain := entry.lstrip("*.")) and f".{url.host}".endswith(f".{domain}")):
            return True
    return False


class ProxyRouter(httpx2.BaseTransport):
    def __init__(self, environment: Mapping[str, str]) -> None:
        """If `environment` names no proxy, this process's variables or the system's settings apply."""
        given = {
            name.lower().removesuffix("_proxy"): value
            for name, value in sorted(environment.items())  # lower case comes last, and wins
            if name.lower() in PROXY_VARIABLES
        }
        self._is_the_systems = not given and not urllib.request.getproxies_environment()
        self._proxies = given if given.keys() - {"no"} else urllib.request.getproxies() | given
        self._transports: dict[httpx2.URL | None, httpx2.HTTPTransport] = {}

    def proxy_for(self, url: httpx2.URL) -> httpx2.URL | None:
        kind = next((kind for kind in (url.scheme, "all") if self._proxies.get(kind, "").strip()), None)
        if kind is None or _is_exempt(url, self._proxies.get("no", "")):
            return None
        if self._is_the_systems and urllib.request.proxy_bypass(url.host):
            return None
        text = self._proxies[kind].strip().strip("\"'")
        with contextlib.suppress(httpx2.InvalidURL, ValueError):
            proxy = httpx2.URL(text if "://" in text else f"http://{text}")
            if proxy.scheme == "socks":  # GNOME's spelling
                proxy = proxy.copy_with(scheme="socks5h")
            if proxy.scheme in ("http", "https", "socks5", "socks5h") and is_connectable(proxy):
                return proxy
        raise HubError(HubCode.BAD_PROXY(variable=f"{kind}_proxy"))

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        proxy = self.proxy_for(request.url)
        if proxy not in self._transports:
            self._transports.setdefault(proxy, httpx2.HTTPTransport(verify=_tls(), proxy=proxy))
        try:
            return self._transports[proxy].handle_request(request)
        except socksio.SOCKSError as error:
            raise httpx2.ProxyError(str(error)) from error

    def close(self) -> None:
        for transport in list(self._transports.values()):
            transport.close()


def is_connectable(url: httpx2.URL) -> bool:
    """Whether the socket library would take its host and port."""
    labels = url.host.rstrip(".").split(".")
    return all(0 < len(label) < 64 for label in labels) and 0 < (url.port or 1) < 65536
