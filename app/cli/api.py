"""`potluck api`."""

import argparse
import contextlib
import re
import time

from app.api.key import api_key
from app.api.server import ApiServer
from app.cli.arguments import UsageError
from app.cli.chat import PRIVACY, run_options_of
from app.cli.connect import connect_command, node_for
from app.cli.terminal import warn
from app.config.addresses import parse_address
from app.config.settings import Profile, load_settings
from app.control.client import is_running
from app.typed import unquote


def api(profile: Profile, arguments: argparse.Namespace) -> int:
    if arguments.api_key is not None and not re.fullmatch(r"[!-~]{1,1000}", arguments.api_key):
        raise UsageError("An API key is ASCII letters, digits and signs, without spaces. Choose another.")
    profile.create()
    listen = unquote(arguments.api_listen or "127.0.0.1")
    listen = re.sub(r"^:?(\d+)\Z", r"127.0.0.1:\1", listen)
    host, port = parse_address(listen, load_settings(profile).api_port)
    options, connect = run_options_of(arguments), connect_command(arguments)

    def key() -> str:
        return arguments.api_key or api_key(profile)

    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        nodes = stack.enter_context(contextlib.ExitStack())
        server = stack.enter_context(contextlib.closing(ApiServer(profile, host, port, key, lambda: options)))
        nodes.enter_context(node_for(profile, connect))
        if options.use_peers:
            warn(PRIVACY)
        warn(f"The API is at {server.url}, with {'your key' if arguments.api_key else f'the key {key()}'}")
        print("ready", flush=True)
        while True:
            time.sleep(1)
            if not is_running(profile):  # the program that ran the node has ended
                nodes.enter_context(node_for(profile, connect))
    return 0
