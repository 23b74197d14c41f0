"""`potluck doctor`: how this PC can be reached, what is in the way, and whether its graphics card is used."""

import argparse
import textwrap

from app.cli.connect import run_command
from app.cli.terminal import table
from app.cli.wording import remarks
from app.config.settings import Profile
from app.control import commands
from app.messages.gpu import GpuCode
from app.messages.net import ReachabilityCode
from app.schema import reachability, results
from app.schema.gpu import GpuStatus
from app.sizes import format_size

_WIDTH = 100
_HOME_NETWORK = {
    "off": "It does not look for others on its own network either.",
    "lan": "It looks for others on its own network.",
}


def _paragraph(text: str, first: str = "") -> str:
    return textwrap.fill(text, _WIDTH, initial_indent=first, subsequent_indent=" " * len(first))


def _describe_gpu(gpu: GpuStatus) -> str:
    if gpu.state != "ready":
        return str(gpu.summary)
    return f"{gpu.summary} It read {format_size(gpu.speed)} of weights a second. {GpuCode.EXPERIMENTAL()}"


def describe(status: results.Status) -> str:
    found = status.reachability
    summary, facts = [str(reachability.STATES[found.state])], []
    if found.state == "off":
        summary += [_HOME_NETWORK.get(status.discover, ""), "To change that, use --discover internet."]
    elif found.state in ("public", "mapped", "forwarded"):
        summary.append(
            str(ReachabilityCode.CONFIRMED()) if found.confirmed else str(ReachabilityCode.UNCONFIRMED())
        )
    if found.state not in ("off", "offline"):
        facts = [
            ["internet address", found.outside_address or "unknown"],
            ["others connect to", ", ".join(found.addresses) or "nothing"],
            ["kind of NAT", found.nat],
            ["port mapping", found.mapped_by or "none"],
            ["directory (DHT)", "joined" if found.in_dht else "not joined"],
            ["relaying", "on" if found.relaying else "off"],
        ]
    troubles = [*(str(reachability.OBSTACLES[code]) for code in found.obstacles), *remarks(status)]
    sections = {
        "In the way": "\n".join(_paragraph(text, "  - ") for text in troubles),
        "Peers": table([[p.name, p.address, f"reached {reachability.WAYS[p.way]}"] for p in status.peers]),
        "Details": table(facts),
        "Graphics card": _paragraph(_describe_gpu(status.gpu), "  "),
    }
    parts = [_paragraph(" ".join(summary)), *(f"{title}\n{rows}" for title, rows in sections.items() if rows)]
    return "\n\n".join(
        [*parts, _paragraph(str(ReachabilityCode.PUBLIC_NOTICE()))] if found.public_dht else parts
    )


def doctor(profile: Profile, arguments: argparse.Namespace) -> None:
    run_command(profile, arguments, commands.Diagnose(), describe, online=True)
