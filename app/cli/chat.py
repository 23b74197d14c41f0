"""`potluck chat` and `potluck score`."""

import argparse
import contextlib
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from app.chat.history import split_reasoning
from app.cli import standard_input
from app.cli.arguments import UsageError
from app.cli.attachments import Attachments
from app.cli.connect import PassingNodes, ask, connect_command, node_for
from app.cli.progress import ProgressDisplay
from app.cli.signals import handling
from app.cli.terminal import show, show_json, warn
from app.cli.wording import counted, describe_reply
from app.config.settings import Profile
from app.control.client import Request
from app.control.commands import Chat, Event, GetStatus, Score, Text
from app.errors import PotluckError, explain
from app.files import read_text
from app.jobs import Notice
from app.messages.message import printable
from app.schema.documents import Excerpt
from app.schema.requests import MAX_TEXT_CHARACTERS, ChatMessage, RunOptions, Sampling
from app.schema.results import Reply, TakenBack

PRIVACY = (
    "Other PCs may compute this chat. They see numbers from which its text can be recovered, "
    "and one that runs whole layers also keeps them for the whole conversation."
)


def run_options_of(arguments: argparse.Namespace) -> RunOptions:
    consent = arguments.split in ("experts", "layers") or (
        (hasattr(arguments, "peer") or bool(arguments.only)) and arguments.split == "auto"
    )
    draft = getattr(arguments, "draft", None)
    return RunOptions(
        arguments.split,
        arguments.ram,
        consent,
        arguments.threads,
        draft=draft,
        only_pcs=tuple(arguments.only),
        checked_only=arguments.checked_only,
    )


def _first_ctrl_c_calls(stop: Callable[[], None]) -> contextlib.AbstractContextManager[None]:
    """Calls `stop` instead of raising KeyboardInterrupt, which would lose a half-read message."""
    usual = signal.getsignal(signal.SIGINT)

    def handle(number: int, frame: object) -> None:
        signal.signal(signal.SIGINT, usual)
        stop()

    if usual is signal.SIG_IGN:  # as in a shell's background job
        return contextlib.nullcontext()
    return handling(signal.SIGINT, handle)


def _is_terminal() -> bool:
    """Whether a person reads the reply."""
    return sys.stdout.isatty()


def _reply(profile: Profile, command: Chat, as_json: bool, excerpts: Sequence[Excerpt]) -> Reply:
    """Streams the text. Ctrl+C stops the reply, and a second one the program."""
    display, pieces = ProgressDisplay(), list[str]()

    def hear(event: Event) -> None:
        if isinstance(event, Notice) and pieces and not as_json and _is_terminal():
            print(flush=True)  # so that it does not run into the text
        display.hear(event)
        if isinstance(event, TakenBack):
            del pieces[event.kept :]
            if not as_json:
                print(printable("".join(pieces), "\n\t"), end="", flush=True)
        elif isinstance(event, Text):
            pieces.append(event.text)
            if not as_json:
                print(printable(event.text, "\n\t") if _is_terminal() else event.text, end="", flush=True)

    with contextlib.closing(Request(profile, command)) as request, contextlib.closing(display):
        try:
            with _first_ctrl_c_calls(request.cancel):
                reply = request.wait(hear)
        except PotluckError as error:
            if pieces and as_json:
                show_json({"text": "".join(pieces), "error": explain(error)})
            raise
        finally:
            if pieces and not as_json:
                print(flush=True)
    if reply.left_out:
        warn(
            f"The model's context is full, so the oldest {counted(reply.left_out, 'message')} were left out."
        )
    if as_json:
        show_json(msgspec.structs.asdict(reply) | {"excerpts": excerpts} if excerpts else reply)
    elif sys.stderr.isatty():
        warn(f"[{describe_reply(reply)}]")
    elif reply.checked == "unchecked":
        warn("This reply is unchecked: no second PC repeated the work of some donors.")
    return reply


def _warn_of_earlier_replies(profile: Profile, unconfirmed: dict[int, list[str]]) -> None:
    """`unconfirmed` is by the reply's number. Those that it names are taken out."""
    faulty = ask(profile, GetStatus()).faulty if any(unconfirmed.values()) else {}
    for number, keys in list(unconfirmed.items()):
        if names := [faulty[key] for key in keys if key in faulty]:
            warn(f"Reply {number} of this chat may be wrong, since {names[0]} has given a wrong result.")
            del unconfirmed[number]


def chat(profile: Profile, arguments: argparse.Namespace) -> int:
    for flag in ("system", "think", "file"):
        if arguments.raw and getattr(arguments, flag) not in (None, []):
            raise UsageError(f"--{flag} needs the chat template, which --raw skips. Leave one of them out.")
    sampling = Sampling(**{name: getattr(arguments, name) for name in Sampling.__struct_fields__})
    options = run_options_of(arguments)
    history = [] if arguments.system is None else [ChatMessage("system", arguments.system)]

    attachments, unconfirmed = Attachments(profile, arguments), dict[int, list[str]]()

    nodes = PassingNodes(profile, connect_command(arguments))

    @nodes.held()
    def answer(question: str) -> Reply:
        is_first = len(history) <= (arguments.system is not None)
        text, excerpts = attachments.message(question, is_first)
        prompt = (
            "".join(m.content for m in history) + text
            if arguments.raw
            else [*history, ChatMessage("user", text)]
        )
        command = Chat(arguments.model, prompt, sampling, arguments.max_tokens, options, arguments.think)
        command.takes_back = arguments.json or _is_terminal()  # what a pipe has got cannot be unsaid
        number = len(history) // 2 + 1
        for later in [it for it in unconfirmed if it >= number]:  # after /again or /new
            del unconfirmed[later]
        try:
            reply = _reply(profile, command, arguments.json, excerpts)
        finally:
            with contextlib.suppress(PotluckError):
                _warn_of_earlier_replies(profile, unconfirmed)
        unconfirmed[number] = reply.unconfirmed
        said = reply.text if arguments.raw else split_reasoning(reply.text)[1]
        history.extend([ChatMessage("user", text), ChatMessage("assistant", said)])
        return reply

    only_message = arguments.prompt
    if only_message == "-":
        only_message = standard_input.read_message()
    elif only_message is not None and standard_input.has_unread_input():
        warn("Standard input is not read when --prompt has a text. To send it instead, use `--prompt -`.")

    with nodes:
        nodes.connect()
        if options.use_peers and sys.stderr.isatty():
            warn(PRIVACY)
        if only_message is not None:
            return 130 if answer(only_message).finish == "cancelled" else 0
        interactive, asked, turns_before = sys.stdin.isatty(), "", 0
        if interactive:
            warn(
                "Type a message. Ctrl+C stops a reply, /again redoes it, /new clears the chat, /quit leaves."
            )
        for text in standard_input.messages():
            if text == "/quit":
                break
            if text == "/new":
                del history[arguments.system is not None :]
                turns_before = len(history)
            elif text == "/again" and not asked:
                warn("There is no message to ask again yet.")
            elif text:
                if text != "/again":
                    asked, turns_before = text, len(history)
                del history[turns_before:]
                try:
                    answer(asked)
                except PotluckError as error:
                    if not interactive:
                        raise
                    warn(explain(error))
    return 0


def score(profile: Profile, arguments: argparse.Namespace) -> int:
    text = read_text(Path(arguments.file), 4 * MAX_TEXT_CHARACTERS)
    with node_for(profile, connect_command(arguments)):
        scores = ask(profile, Score(arguments.model, text, run_options_of(arguments)))
    if arguments.json:
        show_json(scores)
    else:
        show(f"{len(scores.tokens):,} tokens, perplexity {scores.perplexity:.3f}")
    return 0
