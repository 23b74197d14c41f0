"""A small internet in network namespaces, with no route out: home routers, STUN and a DHT.

Needs Linux, root, nftables, conntrack, miniupnpd and coturn. miniupnpd and Potluck both refuse the address
ranges that are set aside for tests, so this uses ordinary ones.
"""

import itertools
import re
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

from app.config.settings import Profile
from app.control import client, commands
from app.schema.requests import RunOptions, Sampling
from tests.support.lab import Lab
from tests.support.nodes import eventually
from tests.support.processes import command_line, environment

DHT_NODES = 4
_MASQUERADE = {
    "cone": "masquerade",
    "shifting": "meta l4proto { tcp, udp } masquerade to :2000-9000",  # a cone that changes every port
    "symmetric": "masquerade fully-random",
}
_RULES = """
flush ruleset
table inet filter {
    chain miniupnpd {}
    chain prerouting_miniupnpd {}
    chain postrouting_miniupnpd {}
    chain input { type filter hook input priority 0; iifname eth0 meta nfproto ipv4 ct state new drop; }
    chain forward {
        type filter hook forward priority 0
        iifname eth0 meta nfproto ipv4 ct state new ct status & dnat == 0 drop
    }
    chain prerouting { type nat hook prerouting priority -100; jump prerouting_miniupnpd; }
    chain postrouting { type nat hook postrouting priority 100; oifname eth0 meta nfproto ipv4 %s; }
}
"""
_MINIUPNPD = """
ext_ifname=eth0
listening_ip=lan
http_port=5000
ipv6_disable=yes
enable_upnp={upnp}
enable_natpmp={natpmp}
secure_mode=no
uuid=3d3cec3a-8cf0-11e0-98ee-001a6bd2d07b
upnp_table_name=filter
upnp_nat_table_name=filter
upnp_forward_chain=miniupnpd
upnp_nat_chain=prerouting_miniupnpd
upnp_nat_postrouting_chain=postrouting_miniupnpd
allow 1024-65535 0.0.0.0/0 1024-65535
"""


def _end(process):
    process.kill()
    with process:
        pass


class Router:
    def __init__(self, world, host, kind, speaks):
        self.world, self.host, self._kind, self._daemon = world, host, kind, None
        self.restart(speaks)

    def restart(self, speaks):
        """Forgets every connection and mapping. `speaks` may have "upnp" and "natpmp"."""
        if self._daemon:
            _end(self._daemon)
        self.host.run("nft", "-f", "-", stdin=_RULES % _MASQUERADE[self._kind])
        self.host.run("conntrack", "-F")
        if speaks:
            file = self.world.folder / f"{self.host.namespace}.conf"
            switches = {name: "yes" if name in speaks else "no" for name in ("upnp", "natpmp")}
            file.write_text(_MINIUPNPD.format(**switches))
            file.with_suffix(".pid").unlink(missing_ok=True)
            self._daemon = self.world.start(
                self.host, "miniupnpd", "-d", "-f", file, "-P", file.with_suffix(".pid")
            )
            self.world.await_port(self.host, 1900 if "upnp" in speaks else 5351)

    def switch_off(self):
        """Nothing passes until `restart`."""
        rules = "table inet off { chain cut { type filter hook prerouting priority -300; policy drop; }; }"
        self.host.run("nft", "-f", "-", stdin=rules)

    def mappings(self):
        """As the kernel has them: the host and port that each outside port leads to."""
        rules = self.host.run("nft", "list", "chain", "inet", "filter", "prerouting_miniupnpd")
        return {int(port): place for port, place in re.findall(r"dport (\d+) .*?dnat ip to (\S+)", rules)}

    def change_address(self):
        network, _, number = (old := self.host.ip).rpartition(".")
        self.host.ip = f"{network}.{int(number) + 1}"
        self.host.configure(
            f"address del {old}/24 dev eth0",
            f"address add {self.host.ip}/24 dev eth0",
            f"route replace default via {network}.1",
        )
        self.host.run("conntrack", "-F")
        above, device = self.host.uplink
        above.configure(f"neighbour flush dev {device}")  # or the old address works for some seconds more


class World(Lab):
    """Its switch is the backbone. Every host has a /24 to itself, since a DHT keeps one node of each."""

    def __init__(self, dht_nodes=DHT_NODES):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._numbers = itertools.count(1)
        self._forward(self.switch)
        self.switch.configure("route add blackhole default")
        services = [f"45.250.{number}.1" for number in range(2 + dht_nodes)]
        servers = self.public()
        servers.configure(*(f"address add {ip}/32 dev eth0" for ip in services))
        self.switch.configure(f"route add 45.250.0.0/16 via {servers.ip}")
        self.stun, seeds = services[:2], [f"{ip}:6881" for ip in services[2:]]
        self.start(
            servers,
            *("turnserver", "-n", "--stun-only", "--no-cli", "--no-tls", "--no-dtls", "--relay-threads", 1),
            *("--log-file", "stdout", "--pidfile", self.folder / "turn.pid", "--db", self.folder / "turn.db"),
            *(word for ip in self.stun for word in ("--listening-ip", ip)),
        )
        self.bootstrap = seeds[:1]
        if seeds:
            self.dht = self.start(
                servers, sys.executable, "-m", "tests.support.dht_nodes", *seeds, talks=True
            )
            assert self.dht.stdout.readline() == "ready\n"
        self.await_port(servers, 3478)

    @property
    def flags(self):
        return [
            *("--discover", "internet"),
            *(word for ip in self.stun for word in ("--stun", ip)),
            *(word for address in self.bootstrap for word in ("--dht-bootstrap", address)),
        ]

    def start(self, host, *words, talks=False, **options):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        streams = {"stdout": subprocess.PIPE} if talks else quiet
        process = subprocess.Popen(
            [*host.prefix, *map(str, words)], stdin=subprocess.PIPE, text=True, **streams, **options
        )
        self.callback(_end, process)
        return process

    @staticmethod
    def await_port(host, port):
        eventually(lambda: host.run("ss", "-Hlnu", f"sport = {port}"), 60)

    @staticmethod
    def _forward(host):
        host.run(
            "sh", "-c", "echo 1 | tee /proc/sys/net/ipv4/ip_forward /proc/sys/net/ipv6/conf/all/forwarding"
        )

    def _attach(self, above, device, network):
        host = self._namespace(f"{network}.2")
        host.uplink = above, device
        above.configure(
            f"link add {device} up type veth peer name eth0 netns {host.namespace}",
            f"address add {network}.1/24 dev {device}",
        )
        host.configure(
            f"address add {host.ip}/24 dev eth0", "link set eth0 up", f"route add default via {network}.1"
        )
        return host

    def public(self):
        number = next(self._numbers)
        return self._attach(self.switch, f"wan{number}", f"45.{number}.0")

    def behind(self, kind, speaks=(), router=None, network="192.168.1"):
        """A PC behind a router of its own. Any host can be made that router."""
        router = router or self.public()
        self._forward(router)
        host = self._attach(router, "lan", network)
        host.router = Router(self, router, kind, speaks)
        return host

    def place(self, kind):
        if kind == "public":
            return self.public()
        return self.behind("cone", ["upnp", "natpmp"]) if kind == "upnp" else self.behind(kind)

    def give_ipv6(self, host):
        """Its router passes IPv6 on untouched."""
        prefix, router = f"2a0f:77:{next(self._numbers)}", host.router.host
        for number, below in enumerate((router, host)):
            above, device = below.uplink
            above.configure(f"address add {prefix}:{number}::1/64 dev {device} nodad")
            below.configure(
                f"address add {prefix}:{number}::2/64 dev eth0 nodad",
                f"route add default via {prefix}:{number}::1",
            )
        self.switch.configure(f"route add {prefix}:1::/64 via {prefix}:0::2")
        return f"{prefix}:1::2"

    @staticmethod
    def silence(host):
        """As when the power fails: nothing more comes from it, not even a reset."""
        rules = "table inet dark { chain out { type filter hook output priority 0; policy drop; }; }"
        host.run("nft", "-f", "-", stdin=rules)


class Pc:
    """A running node: `serve` with the given flags, or else the window's."""

    def __init__(self, world, host, home, *serve, flags=None, wait=True, **variables):
        self.host, self.home, self.profile = host, home, Profile(home, home)
        words = [*(["serve", "--threads", 1, *serve] if serve else ["node"]), *(flags or world.flags)]
        self._errors = world.folder / f"{home.name}.errors"
        with self._errors.open("w") as errors:
            self.process = world.start(
                host, *command_line(words), talks=True, env=environment(home, **variables), stderr=errors
            )
        if wait:
            self.wait_ready()

    def wait_ready(self):
        assert self.process.stdout.readline() == "ready\n", self._errors.read_text()
        self.key = self.status().key
        return self

    def call(self, command, hear=lambda event: None):
        return client.call(self.profile, command, hear)

    def status(self):
        return self.call(commands.GetStatus())

    def reachability(self):
        return self.status().reachability

    def way_to(self, other):
        return next((peer.way for peer in self.status().peers if peer.key == other.key), None)

    def await_word_from(self, other, seconds=100):
        """Returns once something that the other says from now on has arrived."""
        other.call(commands.RenamePc("", name := secrets.token_hex(4)))
        eventually(lambda: any(pc.name == name for pc in self.status().pool.pcs), seconds)

    def chat(self, model, tokens=12, hear=lambda event: None, split="experts"):
        options = RunOptions(split, 0 if split == "experts" else None, split == "experts", threads=1)
        return self.call(commands.Chat(model, "Hello there", Sampling(temperature=0), tokens, options), hear)

    def quit(self):
        self.process.terminate()
        self.process.wait(30)

    def kill(self):
        self.process.kill()
        self.process.wait()
