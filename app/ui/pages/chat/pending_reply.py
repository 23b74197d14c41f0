"""One reply on its way: it waits for its turn, grows in its conversation, and is saved as it does."""

import time
from collections.abc import Iterator

from msgspec.structs import replace
from PySide6.QtCore import QObject, QTimer, Signal

from app.chat.history import Conversation, Entry, Outcome, among_versions, marked_suspect, prompt_from
from app.chat.repetition import is_repeating
from app.control.commands import Chat
from app.jobs import Notice, Progress
from app.messages.chat import ChatCode
from app.messages.client import SUSPECT_CODES, ClientCode
from app.messages.common import NO_MESSAGE
from app.messages.message import Message, printable
from app.schema.requests import Sampling
from app.schema.results import Reply
from app.ui.i18n.wording import describe
from app.ui.node_client import NodeClient, Task
from app.ui.pages.chat.history_store import HistoryStore
from app.ui.pages.chat.plan_preview import run_options

_REDRAW_MS = 120  # drawing for every token would take a core from the engine
_SAVE_EVERY_S = 0.5


class PendingReply(QObject):
    grew = Signal()
    ended = Signal(bool)  # whether it could run on peers if the user agreed

    def __init__(
        self,
        node_client: NodeClient,
        history: HistoryStore,
        conversation: Conversation,
        entries: list[Entry],
        circle: str,
        continues: bool,
    ) -> None:
        """A reply at the end of `entries` is continued, or else gets a new version.

        `circle` is the one whose PCs the owner has agreed to use; empty for none.
        """
        super().__init__()
        self._node_client, self._history, self._conversation = node_client, history, conversation
        self.id, self.entries, self._circle, self.continues = conversation.id, entries, circle, continues
        self.progress: Progress | None = None
        self.waiting = ""  # for whom, in words
        self.result: Reply | None = None
        self.asked_at, self._saved_at = time.monotonic(), 0.0
        self._task: Task | None = None
        self._has_ended = self._repeats = False
        self._replaced = old = entries.pop() if entries[-1].role == "assistant" else None
        # The model writes the white space again, as the start of its next token.
        self._beginning = old.text.rstrip() if old and continues else ""
        self._inherited = old.outcome if old and continues else Outcome()
        writing = Outcome("writing", unconfirmed=self._inherited.unconfirmed)
        new = Entry("assistant", self._beginning, writing, conversation.model, conversation.model_name)
        self._prompt = prompt_from(conversation, [*entries, new])
        versions = old.versions if old else []
        if old and continues and old.model in (new.model, ""):
            del versions[shown := old.version]
        else:
            shown = len(versions := [version for version in versions if version.text])
        entries.append(among_versions([*versions[:shown], new, *versions[shown:]], shown))
        if not self._adds_nothing:
            self._save()
        self._timer = QTimer(self, interval=_REDRAW_MS)
        self._timer.timeout.connect(self._collect)

    @property
    def is_queued(self) -> bool:
        return self._task is None

    @property
    def was_stopped(self) -> bool:
        """By its owner."""
        return not self._task or (self._task.cancelled and not self._repeats)

    @property
    def model(self) -> str:
        return self._conversation.model

    def start(self) -> None:
        """The network may have changed while it was queued."""
        chat, overview = self._conversation, self._node_client.overview
        use_peers = bool(self._circle and overview and overview.status.circle == self._circle)
        command = Chat(
            chat.model,
            self._prompt,
            chat.sampling or Sampling(),
            chat.max_tokens,
            replace(run_options(use_peers, chat.only_pcs), saved_chat=chat.id),
            chat.think,
            ending="continue" if self.continues else "reply",
            as_recommended=chat.sampling is None,
            takes_back=True,
        )
        if overview and use_peers:  # only a reply that ends well says who computed it
            donors = [it.key for it in overview.status.peers if chat.model in it.experts]
            self._update(unconfirmed=(*self._inherited.unconfirmed, *donors))
        self._task = self._node_client.task(command)
        self._task.heard.connect(self._hear)
        self._task.finished.connect(self._finish)
        self._task.failed.connect(self._fail)
        self._task.start()
        self._timer.start()

    def stop(self) -> None:
        if self._task:
            self._task.cancel()
        else:
            self._end(False, finish="cancelled")

    def abandon(self) -> None:
        """Ends it without waiting for the node, when the app quits or the conversation is deleted."""
        self.stop()
        self._fail(NO_MESSAGE, False)

    @property
    def _adds_nothing(self) -> bool:
        """The reply that was there stays until the new one has some text."""
        return bool(self._replaced and self._replaced.text) and self.entries[-1].text == self._beginning

    def _save(self) -> None:
        if conversation := self._history.conversations.get(self.id):
            self._history.save(conversation, self.entries, len(self.entries) - 1)

    def _update(self, **outcome: object) -> None:
        written = printable("".join(self._task.pieces).replace("\r\n", "\n"), "\n\t") if self._task else ""
        entry = self.entries[-1]
        self.entries[-1] = replace(
            entry, text=self._beginning + written, outcome=replace(entry.outcome, **outcome)
        )

    def _collect(self) -> None:
        before = self.entries[-1]
        self._update()
        if self.entries[-1] != before:
            self.progress, self.waiting = None, ""
            if self._conversation.stops_repeats and is_repeating(
                self.entries[-1].text[len(self._beginning) :]
            ):
                self._repeats = True
                self.stop()
            if time.monotonic() - self._saved_at > _SAVE_EVERY_S:
                self._saved_at = time.monotonic()
                self._save()
            self.grew.emit()

    def _hear(self, event: Progress | Notice) -> None:
        if self._has_ended:
            return
        if isinstance(event, Progress):
            self.progress, self.waiting = event if event.done < event.total else None, ""
        elif event.message.code is ClientCode.WAITING_FOR_DONOR:
            self._collect()  # text from before the pause would end it
            self.waiting = describe(event.message)
        else:
            self._update(notes=(*self.entries[-1].outcome.notes, describe(event.message)))
        self.grew.emit()

    def _finish(self, reply: Reply) -> None:
        self.result, finish = reply, str(reply.finish)
        if finish == "cancelled" and self._repeats:
            finish = "repeating"
        elif finish == "length" and len(reply.tokens) == self._conversation.max_tokens:
            finish = "limit"
        facts = ("tokens_per_s", "peers_used", "checked", "checks", "left_out", "fits_here", "gain")
        before = self._inherited
        self._end(
            False,
            finish=finish,
            is_confirmed=reply.is_confirmed and (before.is_confirmed or not before.peers_used),
            unconfirmed=tuple(sorted({*reply.unconfirmed, *before.unconfirmed})),
            **{name: getattr(reply, name) for name in facts},
        )

    def _fail(self, message: Message, needs_consent: bool) -> None:
        error = describe(message) if self._task and not self._task.cancelled else ""
        too_long = message.code in (
            ChatCode.TOO_MANY_TOKENS,
            ChatCode.FAR_TOO_MANY_TOKENS,
            ChatCode.TOO_MANY_CHARACTERS,
        )
        if too_long and self.continues:
            error = describe(ChatCode.NO_ROOM_TO_CONTINUE())
        if message.code in SUSPECT_CODES:
            self._update(checked="suspect")
        self._end(needs_consent, finish="failed", error=error, too_long=too_long)

    def _end(self, needs_consent: bool, **outcome: object) -> None:
        if self._has_ended:
            return
        self._has_ended = True
        self._timer.stop()
        self._update(**outcome)
        if self._inherited.checked == "suspect":
            self._update(checked="suspect")
        if overview := self._node_client.overview:
            self.entries[-1] = marked_suspect(self.entries[-1], overview.status.faulty)
        ended = self.entries[-1].outcome
        if self._replaced and self._adds_nothing and not (self.continues and ended.finish == "stop"):
            self.entries[-1] = replace(
                self._replaced, outcome=replace(self._replaced.outcome, error=ended.error)
            )
        else:
            self._save()
        self.ended.emit(needs_consent)


class ReplyQueue(QObject):
    """The window asks for one reply at a time. Those of other chats wait here, in order."""

    changed = Signal()
    ended = Signal(object, bool)  # a PendingReply, and what its own signal says

    def __init__(self) -> None:
        super().__init__()
        self._replies: list[PendingReply] = []

    @property
    def running(self) -> PendingReply | None:
        return self._replies[0] if self._replies else None

    def __iter__(self) -> Iterator[PendingReply]:
        return iter(self._replies)

    def of(self, conversation: Conversation) -> PendingReply | None:
        return next((reply for reply in self._replies if reply.id == conversation.id), None)

    def add(self, reply: PendingReply) -> None:
        self._replies.append(reply)
        reply.grew.connect(self.changed)
        reply.ended.connect(lambda needs_consent: self._remove(reply, needs_consent))
        self._advance()

    def abandon_all(self) -> None:
        for reply in self._replies[::-1]:
            reply.abandon()

    def _remove(self, reply: PendingReply, needs_consent: bool) -> None:
        self._replies.remove(reply)
        reply.deleteLater()
        self._advance()
        self.ended.emit(reply, needs_consent)

    def _advance(self) -> None:
        if self.running and self.running.is_queued:
            self.running.start()
        self.changed.emit()
