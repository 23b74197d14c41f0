"""The commands about models, the store and the node's state."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from app.cli.arguments import UsageError, network_wish
from app.cli.connect import ask, node_for
from app.cli.terminal import show, show_json, table
from app.cli.wording import counted, describe_peer, describe_share, remarks
from app.config.settings import SIZES, Profile, Settings
from app.control import commands
from app.control.commands import Command, Result
from app.errors import PotluckError
from app.messages.node import NodeCode
from app.schema import results
from app.sizes import format_size

_HUB_VARIABLES = ("HF_TOKEN", "HF_ENDPOINT", "HF_HOME", "HF_HUB_CACHE")
_SIGNERS = {
    "you": "added by you",
    "catalogue": "catalogue",
    "trusted": "trusted key",
    "untrusted": "UNTRUSTED name",
}


def run(
    profile: Profile,
    arguments: argparse.Namespace,
    command: Command[Result],
    describe: Callable[[Result], str],
    online: bool = False,
) -> Result:
    with node_for(profile, network_wish(arguments) if online else None):
        result = ask(profile, command)
    if arguments.json:
        show_json({} if result is None else result)
    else:
        show(describe(result))
    return result


def _expanded(path: str) -> str:
    return os.path.expanduser(path)  # noqa: PTH111 (Path's own raises for an unknown user)


def _absolute(path: str) -> str:
    return os.path.realpath(_expanded(path))  # `Path.resolve` raises for a loop of links


def describe_added(added: results.Added) -> str:
    return f"{added.name}, {format_size(added.bytes)}\nroot {added.root}"


def add(profile: Profile, arguments: argparse.Namespace) -> None:
    source = arguments.source
    if source and Path(_expanded(source)).exists():
        source = _absolute(source)
    environment = {k: v for k, v in os.environ.items() if k in _HUB_VARIABLES or k.lower().endswith("_proxy")}
    run(
        profile,
        arguments,
        commands.Add(
            source, arguments.name, arguments.precision, arguments.threads, environment, arguments.keep
        ),
        describe_added,
    )


def publish(profile: Profile, arguments: argparse.Namespace) -> None:
    run(profile, arguments, commands.Publish(_absolute(arguments.folder), arguments.name), describe_added)


def get(profile: Profile, arguments: argparse.Namespace) -> None:
    folder = _absolute(arguments.output) if arguments.output else None
    run(profile, arguments, commands.Get(arguments.model, folder), describe_added, online=True)


def remove(profile: Profile, arguments: argparse.Namespace) -> None:
    run(profile, arguments, commands.Remove(arguments.model), lambda removed: f"Removed {arguments.model}.")


def _model_row(model: results.ModelInfo) -> list[str]:
    places = [counted(model.peers, "peer")] if model.peers else []
    if model.stored_bytes:
        places.insert(0, "all here" if model.complete else f"{format_size(model.stored_bytes)} here")
    # Only the whole root names a model that no trusted key does.
    root = model.root if model.signer == "untrusted" else model.root[:12]
    return [model.name, format_size(model.bytes), model.kind, _SIGNERS[model.signer], ", ".join(places), root]


def _describe_models(found: results.Models) -> str:
    known = {model.name for model in found.models}
    others = [
        [
            m.name,
            f"{format_size(m.download_bytes)} download",
            f"{format_size(m.ram_bytes)} RAM",
            m.licence,
            ", ".join(
                ["ternary: best for weak PCs"] * m.is_ternary
                + ["not yet run with real weights"] * (not m.is_tested)
            ),
        ]
        for m in found.catalogue
        if m.name not in known
    ]
    sections = {
        "On this PC": table([_model_row(model) for model in found.models]) or "  none",
        "On the network": table([_model_row(model) for model in found.network]),
        "In other programs, for `potluck add`": table(
            [[m.name, format_size(m.bytes), m.program, m.path] for m in found.found]
        ),
        "In the catalogue": table(others),
    }
    return "\n".join(f"{title}\n{rows}" for title, rows in sections.items() if rows)


def models(profile: Profile, arguments: argparse.Namespace) -> None:
    run(profile, arguments, commands.ListModels(), _describe_models, online=True)


def _plan_rows(plan: results.PlanInfo) -> list[list[str]]:
    rows = [["split", f"{plan.split}, about {plan.tokens_per_s:.1f} tokens a second"]]
    return rows + [[f"layers {s.first + 1} to {s.last + 1}", s.name or "this PC"] for s in plan.stages]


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
    sections = {
        str(status.activity): table(facts),
        "Shares": table([[share.name, describe_share(share)] for share in status.shares]),
        "The last chat": table(_plan_rows(status.plan)) if status.plan else "",
        "Peers": table(
            [[p.name, p.address, f"{p.latency_ms:.1f} ms", describe_peer(p), p.key] for p in status.peers]
        )
        or "  none",
        "Blocked": table([[key, str(reason)] for key, reason in status.blocked.items()]),
        "Problems": table([[problem] for problem in remarks(status)]),
    }
    return "\n".join(f"{title}\n{rows}" for title, rows in sections.items() if rows)


def status(profile: Profile, arguments: argparse.Namespace) -> None:
    run(profile, arguments, commands.GetStatus(), _describe_status, online=True)


def _spelled(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, tuple):
        return ", ".join(value) or "none"
    return format_size(value) if name in SIZES else str(value)


def _describe_settings(settings: Settings) -> str:
    values = msgspec.structs.asdict(settings)
    hidden = "format", "store", "networks", "chat_circles"
    return table([[name, _spelled(name, value)] for name, value in values.items() if name not in hidden])


def change(profile: Profile, arguments: argparse.Namespace) -> None:
    if arguments.name and not arguments.value:
        raise UsageError(f"The setting {arguments.name!r} needs a value, as in `potluck set ram 4GB`.")
    changes = {arguments.name: " ".join(arguments.value)} if arguments.name else {}
    run(profile, arguments, commands.Configure(changes), _describe_settings)


def store(profile: Profile, arguments: argparse.Namespace) -> None:
    if arguments.action == "move":
        folder = _absolute(arguments.folder)
        run(profile, arguments, commands.MoveStore(folder), lambda _: f"The store is now in {folder}.")
        return
    found = run(
        profile,
        arguments,
        commands.VerifyStore(),
        lambda v: f"{v.chunks:,} chunks read, {v.damaged:,} damaged and dropped.",
    )
    if found.incomplete:
        raise PotluckError(NodeCode.MODELS_INCOMPLETE(names=found.incomplete))
