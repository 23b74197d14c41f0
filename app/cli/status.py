"""`potluck status`."""

import argparse

from app.cli.connect import run_command
from app.cli.terminal import table
from app.cli.wording import describe_peer, describe_share, local_time, remarks
from app.config.settings import Profile
from app.control import commands
from app.schema import results
from app.schema.help import Help
from app.sizes import format_size

_HISTORY_LINES = 8


def _plan_rows(plan: results.PlanInfo) -> list[list[str]]:
    rows = [["split", f"{plan.split}, about {plan.tokens_per_s:.1f} tokens a second"]]
    return rows + [[f"layers {s.first + 1} to {s.last + 1}", s.name or "this PC"] for s in plan.stages]


def _history_row(entry: Help) -> list[str]:
    replies = f"{_replies(entry.replies)} of {entry.model}"
    told = f"helped {entry.name} with {replies}" if entry.key else f"was helped with {replies}"
    return [local_time(entry.at), told]


def _replies(count: int) -> str:
    return f"{count:,} {'reply' if count == 1 else 'replies'}"


def _describe_status(status: results.Status) -> str:
    ram, disk = format_size(status.settings.ram), format_size(status.settings.disk)
    facts = [
        ["key", status.key],
        ["swarm", status.swarm],
        ["listening", status.listening or "no"],
        ["discovery", status.discover],
        ["kernels", status.kernels],
        ["store", status.store],
    ]
    if status.contributing:
        facts.append(["RAM", f"{format_size(status.ram_used)} of {ram}"])
        facts.append(["disk", f"{format_size(status.disk_used)} of {disk}"])
        facts.append(["given", f"{status.calls_served:,} calls, {format_size(status.bytes_served)}"])
    if (gpu := status.gpu).state == "ready":
        used, memory, given_away = map(format_size, (gpu.used, gpu.memory, gpu.given))
        facts.append(["graphics card", f"{gpu.name}: {used} of {memory} in use, {given_away} for others"])
    if (given := status.help.given) or status.help.received:
        facts.append(
            ["help", f"given with {_replies(given)}, received with {_replies(status.help.received)}"]
        )
    sections = {
        str(status.activity): table(facts),
        "Helping now": table([[entry.name, entry.model] for entry in status.help.now]),
        "Recently": table(list(map(_history_row, status.help.history[:_HISTORY_LINES]))),
        "Shares": table([[share.name, describe_share(share)] for share in status.shares]),
        "The last chat": table(_plan_rows(status.plan)) if status.plan else "",
        "Peers": table(
            [[p.name, p.address, f"{p.latency_ms:.1f} ms", describe_peer(p), p.key] for p in status.peers]
        )
        or "  none",
        "Blocked": table(
            [[key, status.blocked_names.get(key, ""), str(reason)] for key, reason in status.blocked.items()]
        ),
        "Problems": table([[problem] for problem in remarks(status)]),
    }
    return "\n".join(f"{title}\n{rows}" for title, rows in sections.items() if rows)


def status(profile: Profile, arguments: argparse.Namespace) -> None:
    run_command(profile, arguments, commands.GetStatus(), _describe_status, online=True)
