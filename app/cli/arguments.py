"""The command line's grammar."""

import argparse
import functools
from typing import NoReturn, get_args

from app import VERSION
from app.cli import values
from app.schema.requests import Sampling, Think, draft_choice
from app.typed import unquote

MODEL_HELP = "a name, a hub id or a root in hex"
PC_HELP = "its name, or the first digits of its key"


class UsageError(Exception):
    """A wrong use of the command line. Only a terminal shows it, so it is plain English."""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message:.300}. See `{self.prog} --help`.")


def _network_flags(parser: argparse.ArgumentParser, hidden: bool = False) -> None:
    """Commands that need no network accept these too, so that a script can pass them to all."""

    def flag(name: str, metavar: str, text: str, action: str = "store") -> None:
        shown = argparse.SUPPRESS if hidden else text
        parser.add_argument(name, metavar=metavar, help=shown, action=action, default=argparse.SUPPRESS)

    flag("--listen", "HOST:PORT", "where to accept peers")
    flag(
        "--peer",
        "HOST:PORT",
        "connect to this peer, and let chats use other PCs; may be repeated",
        "append",
    )
    flag("--discover", "off|lan|internet", "where to look for peers (default: lan); internet includes lan")
    flag("--stun", "HOST:PORT", "a STUN server, instead of the public ones; may be repeated", "append")
    flag("--dht-bootstrap", "HOST:PORT", "a DHT node, instead of the public ones; may be repeated", "append")


def _computing_flags(parser: argparse.ArgumentParser, placed: bool = False) -> None:
    parser.add_argument(
        "--threads",
        type=values.whole_number(1, 256),
        default=0,
        metavar="N",
        help="default: the number of cores",
    )
    if placed:
        parser.add_argument(
            "--split",
            type=values.word,
            choices=("auto", "local", "experts", "layers"),
            default="auto",
            help="run on this PC, or share the experts or the layers with other PCs",
        )
        parser.add_argument(
            "--ram",
            type=values.size("ram"),
            metavar="SIZE",
            help="RAM for experts or layers on this PC, like 8GB; further experts are read from the disk",
        )
        parser.add_argument(
            "--only",
            action="append",
            default=[],
            type=unquote,
            metavar="PC",
            help=f"compute on no other PC than this one: {PC_HELP}; may be repeated",
        )
        parser.add_argument(
            "--checked-only",
            action="store_true",
            help="use other PCs only for work that a second machine can check, and have it checked",
        )


def _draft_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--draft",
        type=lambda text: draft_choice(values.unicode_text(text)),
        metavar="auto|off|lookup|MODEL",
        help="what guesses ahead, which changes only the speed; default: the setting draft, which is auto",
    )


def _chat_flags(chat: argparse.ArgumentParser) -> None:
    chat.add_argument("model", nargs="?", type=unquote, metavar="MODEL", help=MODEL_HELP)
    chat.add_argument(
        "--prompt",
        type=values.unicode_text,
        metavar="TEXT",
        help="reply once to this message; - reads it from standard input",
    )
    chat.add_argument("--system", type=values.unicode_text, metavar="TEXT", help="the system prompt")
    chat.add_argument(
        "--file",
        action="append",
        default=[],
        type=values.path,
        metavar="PATH",
        help="attach a text, PDF or Word file to the first message; may be repeated",
    )
    chat.add_argument(
        "--think",
        type=values.word,
        choices=get_args(Think),
        help="how much the model thinks, if its template has such a switch",
    )
    chat.add_argument("--raw", action="store_true", help="continue the text, without the chat template")
    chat.add_argument(
        "--max-tokens", type=values.whole_number(0, 1 << 31), metavar="N", help="the longest reply"
    )
    chat.add_argument(
        "--seed",
        type=values.whole_number(0, (1 << 63) - 1),
        metavar="S",
        help="the same seed gives the same reply",
    )
    for flag, kind in (
        ("temperature", values.number(0, 100)),
        ("top_k", values.whole_number(0, 1 << 31)),
        ("top_p", values.number(0, 1)),
        ("min_p", values.number(0, 1)),
        ("repetition_penalty", values.number(0.01, 100)),
    ):
        default = getattr(Sampling(), flag)
        chat.add_argument(
            f"--{flag.replace('_', '-')}", type=kind, default=default, metavar="X", help=f"default: {default}"
        )
    _computing_flags(chat, placed=True)
    _draft_flag(chat)


def _serve_flags(serve: argparse.ArgumentParser) -> None:
    serve.add_argument(
        "--model",
        action="append",
        default=[],
        type=unquote,
        metavar="MODEL",
        help="donate only to this model; may be repeated",
    )
    serve.add_argument(
        "--ram",
        type=values.size("ram"),
        metavar="SIZE",
        help="RAM to donate, like 8GB; with 0 it only shares model files",
    )
    serve.add_argument(
        "--gpu-memory",
        type=values.size("gpu_memory"),
        metavar="SIZE",
        help="memory of the graphics card to donate, besides the RAM",
    )
    serve.add_argument(
        "--disk", type=values.size("disk"), metavar="SIZE", help="disk space for other people's models"
    )
    serve.add_argument(
        "--from-disk",
        action="store_true",
        default=None,
        help="also run experts that do not fit in RAM, more slowly",
    )
    serve.add_argument(
        "--upload-limit",
        type=values.size("upload-limit"),
        metavar="SIZE",
        help="limit for sending models, like 2MB/s",
    )
    serve.add_argument(
        "--download-limit",
        type=values.size("download-limit"),
        metavar="SIZE",
        help="limit for receiving models",
    )
    serve.add_argument(
        "--relay",
        action="store_true",
        default=None,
        help="pass traffic between peers that cannot reach each other, up to the setting relay_limit",
    )
    _computing_flags(serve)


def _pairing_flags(parser: argparse.ArgumentParser) -> None:
    for name, what in (("ram", "RAM"), ("disk", "disk space")):
        parser.add_argument(
            f"--{name}",
            type=values.size(name),
            metavar="SIZE",
            help=f"once paired, contribute this much {what}",
        )
    parser.add_argument(
        "--requests",
        type=values.word,
        choices=("always", "ask", "never"),
        help="whether to take up the models that members ask for",
    )


@functools.cache
def build_parser() -> Parser:
    parser = Parser(
        prog="potluck",
        description="Run large language models on several PCs together. Without a command, opens the app.",
    )
    parser.add_argument("--version", action="version", version=f"Potluck {VERSION}")
    parser.add_argument(
        "--background", action="store_true", help="open the app in the tray, without its window"
    )
    _network_flags(parser)
    top = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(
        name: str, text: str, online: bool = False, group: "argparse._SubParsersAction[Parser]" = top
    ) -> Parser:
        sub = group.add_parser(name, help=text, description=text)
        sub.add_argument(
            "--json", action="store_true", default=argparse.SUPPRESS, help="print one JSON object"
        )
        _network_flags(sub, hidden=not online)
        return sub

    add = command("add", "add a model from the hub, a folder of safetensors or a GGUF file")
    add.add_argument(
        "source", metavar="SOURCE", help="a folder, a GGUF file, a hub id, or ID:Q4_K_M for its GGUF"
    )
    add.add_argument(
        "--chat-template",
        type=values.path,
        metavar="FILE",
        help="use this template; SOURCE may be a model that is already here",
    )
    add.add_argument(
        "--keep",
        type=values.size("keep"),
        metavar="SIZE",
        help="store only this much of it; other PCs get the rest from the hub",
    )
    add.add_argument("--name", type=unquote, metavar="NAME", help="what to call it")
    add.add_argument(
        "--precision",
        type=values.word,
        choices=("q8", "q4"),
        help="default: q8 up to 2 billion weights, then q4",
    )
    add.add_argument(
        "--together",
        action="store_true",
        help="have the pool's PCs each download a part; SOURCE may be a model that is already here",
    )
    _computing_flags(add)
    requests = command("requests", "list, answer or cancel requests to take a model up together")
    actions = requests.add_subparsers(dest="action", metavar="ACTION")
    for name, text in (
        ("accept", "let this PC take part, or use its Hugging Face token"),
        ("decline", "refuse another PC's request"),
        ("cancel", "withdraw a request of this PC"),
    ):
        command(name, text, group=actions).add_argument(
            "id", type=unquote, metavar="ID", help="its first digits, or the model's name"
        )
    publish = command("publish", "share a folder of model files as it is")
    publish.add_argument("folder", type=values.path, metavar="FOLDER")
    publish.add_argument("--name", type=unquote, metavar="NAME", help="what to call it")
    get = command("get", "fetch all of a model from peers", online=True)
    get.add_argument("model", type=unquote, metavar="MODEL", help=MODEL_HELP)
    get.add_argument("--output", type=values.path, metavar="FOLDER", help="also write its files there")
    command("models", "list the models on this PC and on the network", online=True)
    command(
        "search", "find models here, on the network, in the catalogue and on the hub", online=True
    ).add_argument(
        "text",
        nargs="+",
        type=values.unicode_text,
        metavar="TEXT",
        help="words, a name like qwen3:4b, or an address",
    )
    command("remove", "remove a model from this PC").add_argument(
        "model", type=unquote, metavar="MODEL", help=MODEL_HELP
    )
    _serve_flags(command("serve", "donate RAM and disk space, without a window", online=True))
    _chat_flags(command("chat", "talk to a model", online=True))
    score = command("score", "measure how likely a model finds each token of a text", online=True)
    score.add_argument("model", type=unquote, metavar="MODEL", help=MODEL_HELP)
    score.add_argument("file", type=values.path, metavar="FILE")
    _computing_flags(score, placed=True)
    run = command("run", "start a program to which a model looks like a local folder", online=True)
    run.usage = "%(prog)s MODEL [flags] -- COMMAND...   ({} in an argument stands for the folder)"
    run.add_argument("model", type=unquote, metavar="MODEL", help=MODEL_HELP)
    run.add_argument("program", nargs="*", help=argparse.SUPPRESS)
    api = command("api", "serve OpenAI's, Anthropic's and Ollama's APIs to other programs", online=True)
    api.add_argument(
        "--api-listen",
        metavar="HOST:PORT",
        help="on loopback, unless api_network is set; default: the port in the setting api_port",
    )
    api.add_argument("--api-key", metavar="KEY", help="default: this profile's own, which is printed")
    _computing_flags(api, placed=True)
    _draft_flag(api)
    command("status", "show what this PC holds, and its peers", online=True)
    pool = command("pool", "list, add, rename or remove the PCs that work together", online=True)
    pcs = pool.add_subparsers(dest="action")
    _pairing_flags(command("add", "let a PC on this network pair with this one", online=True, group=pcs))
    _pairing_flags(newcomer := command("join", "pair with a PC that is adding one", online=True, group=pcs))
    newcomer.add_argument("address", nargs="?", metavar="HOST:PORT", help="default: look on this network")
    command("remove", "block a member and replace the invite", online=True, group=pcs).add_argument(
        "pc", type=unquote, metavar="PC", help=PC_HELP
    )
    rename = command("rename", "give this PC, or a member, a nickname", group=pcs)
    rename.add_argument("name", nargs="*", type=values.unicode_text, metavar="NAME", help="none drops it")
    rename.add_argument("--pc", default="", type=unquote, metavar="PC", help=f"{PC_HELP}; default: this PC")
    command("doctor", "check how other PCs can reach this one", online=True)
    bench = command("bench", "measure this PC's speed")
    bench.add_argument(
        "model",
        nargs="?",
        type=unquote,
        metavar="MODEL",
        help="default: random weights, so nothing is downloaded",
    )
    _computing_flags(bench)

    change = command("set", "show the settings, or change one")
    change.add_argument("name", nargs="?", metavar="NAME")
    change.add_argument("value", nargs="*", metavar="VALUE")
    store = command("store", "check or move the store").add_subparsers(dest="action", required=True)
    command("verify", "read every chunk, and drop the damaged ones", group=store)
    command("move", "move the store to another folder or drive", group=store).add_argument(
        "folder", type=values.path, metavar="FOLDER"
    )

    key = command("key", "show the key that signs this PC's models").add_subparsers(dest="action")
    command("new", "make a key in a file, to be kept offline", group=key).add_argument(
        "file", type=values.path, metavar="FILE"
    )
    sign = command("sign", "print a signed claim that a name means a root", group=key)
    sign.add_argument("name", type=unquote, metavar="NAME")
    sign.add_argument("root", type=unquote, metavar="ROOT")
    sign.add_argument("--key", type=values.path, metavar="FILE", help="default: this PC's key")
    command("attach", "give a model a claim from `key sign`", group=key).add_argument(
        "claim", type=unquote, metavar="CLAIM"
    )
    trust = command("trust", "list, add or remove the keys whose model names are trusted")
    trust.add_argument("key", nargs="?", type=unquote, metavar="KEY")
    trust.add_argument("--label", default="", type=values.unicode_text, metavar="TEXT")
    trust.add_argument("--remove", action="store_true")
    invite = command("invite", "make this PC's swarm private, and print the link that lets others in")
    invite.add_argument("--replace", action="store_true", help="make a new link, and revoke the earlier one")
    invite.add_argument("--message", action="store_true", help="print the link in a message for a friend")
    join = command("join", "enter a private swarm")
    join.add_argument("invite", nargs="+", metavar="LINK")
    join.add_argument("--no-trust", action="store_true", help="do not trust the inviter's model names")
    command("leave", "go back to the open swarm")
    block = command("block", "refuse to work with a peer")
    block.add_argument("key", type=unquote, metavar="KEY")
    block.add_argument("--remove", action="store_true", help="lift the block")
    command("quit", "stop Potluck, whether it runs as the app or as a command")
    uninstall = command("uninstall", "quit, and undo the start at login and any port mapping")
    uninstall.add_argument(
        "--erase", action="store_true", help="also delete models, chats, settings and keys"
    )

    top.add_parser("register")  # for the Windows installer
    _network_flags(top.add_parser("node"))  # the window's child process
    worker = top.add_parser("worker")  # see host/worker.py and engine/gpu/process.py
    worker.add_argument("kind", choices=("documents", "formulas", "templates", "gpu"))
    worker.add_argument("mailbox", nargs="?")
    return parser
