"""`potluck api`."""

import argparse
import contextlib
import re
import time

from app.api.access import Access, is_loopback
from app.api.key import api_key
from app.api.server import EVERY_ADDRESS, ApiServer
from app.cli.arguments import UsageError
from app.cli.chat import PRIVACY, run_options_of
from app.cli.connect import connect_command, node_for
from app.cli.terminal import warn
from app.config.addresses import parse_address
from app.config.settings import Profile, load_settings
from app.control.client import is_running
from app.messages.chat import ChatCode
from app.typed import unquote


def api(profile: Profile, arguments: argparse.Namespace) -> int:
    if arguments.api_key is not None and not re.fullmatch(r"[!-~]{1,1000}", arguments.api_key):
        raise UsageError("An API key is ASCII letters, digits and signs, without spaces. Choose another.")
    profile.create()
    settings = load_settings(profile)
    listen = unquote(arguments.api_listen or (EVERY_ADDRESS if settings.api_network else "127.0.0.1"))
    listen = re.sub(r"^:?(\d+)\Z", r"127.0.0.1:\1", listen)
    host, port = parse_address(listen, settings.api_port)
    options, connect = run_options_of(arguments), connect_command(arguments)

    def key() -> str:
        return arguments.api_key or api_key(profile)

    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        nodes = stack.enter_context(contextlib.ExitStack())
        access = Access(key, lambda: settings.api_origins)
        server = ApiServer(profile, host, port, access, lambda: options, settings.api_network)
        stack.callback(server.close)
        nodes.enter_context(node_for(profile, connect, holds=False))
        if options.use_peers:
            warn(PRIVACY)
        warn(f"The API is at {server.url}, with {'your key' if arguments.api_key else f'the key {key()}'}")
        for url in server.network_urls():
            warn(f"Other devices reach it at {url}")
        if not is_loopback(host):
            warn(str(ChatCode.API_NOT_ENCRYPTED()))
        print("ready", flush=True)
        while True:
            time.sleep(1)
            if not is_running(profile):  # the program that ran the node has ended
                nodes.enter_context(node_for(profile, connect, holds=False))
    return 0
