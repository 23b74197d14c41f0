"""The commands about keys: publishers' and peers'."""

import argparse
import contextlib
from pathlib import Path

from app.cli.connect import run_command
from app.cli.models import describe_added
from app.cli.terminal import show, show_json, table
from app.config.keys import create_key, public_key, read_key, read_or_create_key
from app.config.settings import Profile
from app.control import client, commands
from app.errors import PotluckError
from app.messages.config import ConfigCode
from app.store.claims import PUBLISHER_KEY, Claim, TrustedKeys, is_root, signing_time


def _hex(text: str, refusal: ConfigCode) -> str:
    if not is_root(text.strip()):
        raise PotluckError(refusal(text=text))
    return text.strip().lower()


def _print(arguments: argparse.Namespace, name: str, value: str) -> None:
    if arguments.json:
        show_json({name: value})
    else:
        show(value)


def key(profile: Profile, arguments: argparse.Namespace) -> None:
    """Making a key and signing need no node, no store and no network."""
    if arguments.action == "attach":
        run_command(profile, arguments, commands.AttachClaim(arguments.claim), describe_added)
        return
    if arguments.action == "new":
        signer = create_key(Path(arguments.file))
    elif getattr(arguments, "key", None):
        signer = read_key(Path(arguments.key))
    else:
        profile.create()
        signer = read_or_create_key(profile.config / PUBLISHER_KEY)
    if arguments.action == "sign":
        root = _hex(arguments.root, ConfigCode.NOT_A_ROOT)
        claim = Claim.sign(arguments.name, root, signer, signing_time(profile.config))
        _print(arguments, "claim", claim.token())
    else:
        _print(arguments, "key", public_key(signer))


def change_trust(profile: Profile, key: str, label: str | None) -> None:
    """Without a label, the key is removed."""
    profile.create()
    TrustedKeys.change(profile.config, key, label)
    with contextlib.suppress(client.NoNodeError):
        client.call(profile, commands.Configure())


def trust(profile: Profile, arguments: argparse.Namespace) -> None:
    if arguments.key is not None or arguments.remove:
        change_trust(
            profile,
            _hex(arguments.key or "", ConfigCode.NOT_A_KEY),
            None if arguments.remove else arguments.label,
        )
    trusted = TrustedKeys.load(profile.config)
    if arguments.json:
        show_json({"keys": trusted.keys})
    else:
        show(table(list(trusted.keys.items())) or "No publisher's key is trusted yet.")


def block(profile: Profile, arguments: argparse.Namespace) -> None:
    command = commands.Block(_hex(arguments.key, ConfigCode.NOT_A_KEY), not arguments.remove)
    text = "Blocked. To keep it out of a private swarm under a new key too, use `potluck invite --replace`."
    run_command(profile, arguments, command, lambda _: "The block is lifted." if arguments.remove else text)
