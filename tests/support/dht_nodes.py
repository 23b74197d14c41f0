"""Plain libtorrent DHT nodes, standing in for the Mainline DHT.

python -m tests.support.dht_nodes HOST:PORT...
"""

import sys
import time

import libtorrent


def start(addresses):
    sessions = [
        libtorrent.session(
            {
                "listen_interfaces": address,
                "dht_bootstrap_nodes": "",
                **dict.fromkeys(("enable_lsd", "enable_upnp", "enable_natpmp"), False),
                # These few take the load that millions share.
                "dht_block_ratelimit": 100,
                "dht_upload_rate_limit": 500_000,
            }
        )
        for address in addresses
    ]
    while not all(session.is_dht_running() for session in sessions):
        time.sleep(0.01)
    for session, own in zip(sessions, addresses, strict=True):
        for host, port in (address.split(":") for address in addresses if address != own):
            session.add_dht_node((host, int(port)))
    return sessions


if __name__ == "__main__":
    running = start(sys.argv[1:])
    print("ready", flush=True)
    sys.stdin.read()
