"""`potluck pool`: the PCs that work together."""

import argparse

from app.cli import pairing
from app.cli.connect import run_command
from app.cli.terminal import table
from app.cli.wording import counted, local_time
from app.config.settings import Profile
from app.control import commands
from app.messages.donor import pause_reason
from app.schema.pool import Pool, PoolPc
from app.sizes import format_size
from app.typed import unquote


def _state(pc: PoolPc) -> str:
    if pc.blocked:
        return "blocked"
    if not pc.online:
        return f"offline, last seen {local_time(pc.last_seen)}" if pc.last_seen else "not seen yet"
    if pc.paused:
        return f"paused: {pause_reason(pc.paused)}"
    return "helping with a reply" if pc.replies else "online"


def _row(pc: PoolPc) -> list[str]:
    gives = f"{format_size(pc.ram_used)} of {format_size(pc.ram)} RAM in use" if pc.ram else "gives no RAM"
    if pc.old_release and not pc.ram:
        gives = "RAM not known"
    if pc.gpu_memory:
        gives += f" ({format_size(pc.gpu_memory)} is a graphics card's)"
    marks = {"this PC": pc.this_pc, "founder": pc.founder, "paired": pc.paired, "runs 0.1": pc.old_release}
    return [pc.name, _state(pc), gives, ", ".join(mark for mark in marks if marks[mark]), pc.key[:8]]


def _describe(pool: Pool) -> str:
    title = f"{counted(1 + len(pool.others), 'PC')}: {format_size(pool.ram)} of RAM together now"
    return f"{title}\n{table(list(map(_row, pool.pcs)))}"


def pool(profile: Profile, arguments: argparse.Namespace) -> None:
    match arguments.action:
        case "add":
            pairing.add(profile, arguments)
        case "join":
            pairing.join(profile, arguments)
        case "remove":
            text = (
                "Removed and blocked. The other members stay. The old invite is void, and the new one is:\n"
            )
            remove = commands.RemoveMember(arguments.pc)
            run_command(profile, arguments, remove, lambda made: text + made.invite, online=True)
        case "rename":
            rename = commands.RenamePc(arguments.pc, unquote(" ".join(arguments.name)))
            run_command(profile, arguments, rename, lambda _: "Renamed.")
        case _:
            run_command(profile, arguments, commands.GetPool(), _describe, online=True)
