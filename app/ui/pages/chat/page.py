"""Choosing a model and talking to it."""

import textwrap
import time
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeySequence, QResizeEvent, QShortcut, QShowEvent
from PySide6.QtWidgets import QLabel, QStackedWidget, QToolButton, QWidget

from app.chat.history import Conversation, Entry, Preset, among_versions, marked_suspect
from app.control.commands import ForgetChat, Overview
from app.messages.client import ClientCode
from app.messages.message import printable
from app.schema.pool import Pool
from app.schema.requests import MAX_TEXT_CHARACTERS, Think
from app.ui.i18n.language import tr
from app.ui.i18n.wording import describe
from app.ui.icons import pot_icon
from app.ui.model_choices import ModelChoice, verdict
from app.ui.node_client import NodeClient
from app.ui.pages.chat import dialogs
from app.ui.pages.chat.consent import Consent
from app.ui.pages.chat.drafter_offer import DrafterOffer
from app.ui.pages.chat.excerpts import DocumentFitter
from app.ui.pages.chat.history_store import HistoryStore
from app.ui.pages.chat.measures import Measures
from app.ui.pages.chat.model_picker import ModelPicker
from app.ui.pages.chat.options import OptionsDialog
from app.ui.pages.chat.pending_reply import PendingReply, ReplyQueue
from app.ui.pages.chat.plan_preview import PlanPreview
from app.ui.pages.chat.preloader import Preloader
from app.ui.pages.chat.send_button import SendButton
from app.ui.pages.chat.sidebar import Sidebar
from app.ui.pages.chat.suspect_replies import SuspectReplies
from app.ui.pages.chat.transcript import Transcript
from app.ui.pages.chat.writing_area import WritingArea
from app.ui.plan_text import describe_plan, describe_preparation, layer_warning
from app.ui.transfers import Transfers
from app.ui.widgets.controls import button, column, frame, label, padded, row, tool

_TITLE_CHARACTERS = 100
_ROOM_FOR_SIDEBAR = 760


def _title_for(question: Entry) -> str:
    """Its first line, cut at the end of a word."""
    line = " ".join(question.text[:500].partition("\n")[0].split()) or question.documents[0].name
    title = textwrap.wrap(line, _TITLE_CHARACTERS)[0]
    return title if title == line else f"{title}…"


class ChatPage(QWidget):
    failed = Signal(str)
    answered = Signal(object, float)  # a Conversation, and the seconds that its reply took

    def __init__(self, node_client: NodeClient, history: HistoryStore, transfers: Transfers) -> None:
        super().__init__()
        self._node_client, self._history, self._transfers = node_client, history, transfers
        self.conversation, self.entries = Conversation(), list[Entry]()
        self._replies, self._consent = ReplyQueue(), Consent(self, node_client)
        self._is_wide, self._sends_when_read = True, False
        self._plan_preview, self._measures = PlanPreview(self, node_client), Measures(self, node_client)
        self._preloader, self._fitter = (
            Preloader(node_client),
            DocumentFitter(self, node_client, self._measures),
        )

        self.sidebar, self.transcript, self.picker = Sidebar(history), Transcript(), ModelPicker()
        self.about, self._sending = label(role="note"), SendButton(transfers)
        self.writing = WritingArea(self._sending, self._measures)
        self.composer, self.send = self.writing.composer, self._sending.send
        self.send.clicked.connect(self._send_or_stop)
        self._sending.get.clicked.connect(self.get_model)
        self.options, self._more = button(tr("&Options"), self._ask_options), tool("more", tr("This chat"))
        self._offer = DrafterOffer(transfers)
        self._offer.accepted.connect(self._keep_choice)
        self.suspects = SuspectReplies(node_client, history)
        self._lay_out()

        self.suspects.found.connect(self._mark_suspect)
        self.suspects.opened.connect(self._open_suspect)
        self.sidebar.opened.connect(self.open)
        self.sidebar.match_chosen.connect(self.transcript.reveal)
        self.sidebar.deleted.connect(self._delete)
        self.picker.chosen.connect(self.choose)
        self.composer.submitted.connect(self._submit)
        self.composer.textChanged.connect(self._preload)
        self.writing.thinking.chosen.connect(self._choose_thinking)
        self.writing.tray.lost_one.connect(self._stop_preparing)
        self.writing.tray.changed.connect(self._send_if_read)
        self.transcript.acted.connect(self._act_on)
        self.transcript.continued.connect(lambda: self._write_again(continues=True))
        self.transcript.version_chosen.connect(self._show_version)
        self._replies.ended.connect(self._written)
        self._fitter.failed.connect(self.failed)
        for source in (transfers, self._plan_preview, self._replies, self._fitter, self._measures):
            source.changed.connect(self._refresh)
        node_client.changed.connect(self._follow_while_waiting)
        history.changed.connect(self._follow_history)
        QShortcut(QKeySequence("Esc"), self).activated.connect(self._stop)
        QShortcut(QKeySequence.StandardKey.New, self).activated.connect(lambda: self.open(None))
        QShortcut(QKeySequence.StandardKey.Find, self).activated.connect(self._find)
        self.first_control = self.composer
        self.open(max(history.conversations.values(), key=lambda c: c.updated, default=None))

    def _lay_out(self) -> None:
        toggle, pot = tool("list", tr("Show or hide the list of chats")), QLabel()
        toggle.clicked.connect(lambda: self.sidebar.setHidden(not self.sidebar.isHidden()))
        self._more.setMenu(self.sidebar.menu)
        self._more.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        pot.setPixmap(pot_icon("working").pixmap(56))
        greeting = label(tr("What is on your mind?"), "title")
        for centred in (pot, greeting, self.about):
            centred.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._middle = QStackedWidget()
        self._middle.addWidget(
            frame(padded(column(None, pot, greeting, self.about, self._offer, None), 24, 0))
        )
        self._middle.addWidget(self.transcript)
        top = padded(row(toggle, self.picker, self.options, self._more, grow=self.picker), 12, 12)
        bottom = padded(row(self.writing), 24, 10)
        main = column(self.suspects.banner, top, self._middle, bottom, spacing=0, grow=self._middle)
        self.setLayout(row(self.sidebar, main, spacing=0))

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self._is_wide != (self.width() >= _ROOM_FOR_SIDEBAR):
            self._is_wide = not self._is_wide
            self.sidebar.setVisible(self._is_wide)

    def _find(self) -> None:
        self.sidebar.show()
        self.sidebar.search.setFocus()

    @property
    def pending(self) -> PendingReply | None:
        """The reply that is being written, in any chat."""
        return self._replies.running

    @property
    def _own_reply(self) -> PendingReply | None:
        return self._replies.of(self.conversation)

    def finish(self) -> None:
        self._replies.abandon_all()
        self.writing.tray.stop_reading()

    def attach(self, paths: list[Path]) -> None:
        self.writing.tray.attach(paths)
        self.composer.setFocus()

    def open(self, conversation: Conversation | None) -> None:
        if conversation and (reply := self._replies.of(conversation)):
            entries: list[Entry] | None = reply.entries
        else:
            entries = self._history.entries(conversation) if conversation else []
        if entries is None:
            return
        self._sends_when_read = self._sending.is_waiting = False
        self._fitter.cancel()
        if conversation is None:
            last, usual = self.conversation, self._history.defaults
            conversation = Conversation(model=last.model, model_name=last.model_name, only_pcs=usual.only_pcs)
            conversation = conversation.with_preset(usual.preset)
            self.composer.setFocus()
        self.conversation, self.entries = conversation, entries
        self.transcript.clear()
        self.writing.switch_to(conversation.id if entries else "")
        self.sidebar.mark(conversation)
        self._offer_models()

    def _mark_suspect(self, faulty: set[str]) -> None:
        for entries in (self.entries, *(reply.entries for reply in self._replies)):
            entries[:] = [marked_suspect(entry, faulty) for entry in entries]
        self._refresh()

    def _open_suspect(self, conversation: Conversation) -> None:
        self.open(conversation)
        marked = (n for n, entry in enumerate(self.entries) if entry.outcome.checked == "suspect")
        self.transcript.scroll_to(max(next(marked, len(self.entries) - 1) - 1, 0))

    def _follow_history(self) -> None:
        self.conversation = self._history.conversations.get(self.conversation.id, self.conversation)

    def _change(self, **changes: object) -> None:
        self.conversation = replace(self.conversation, **changes)
        if self.entries:
            self._history.save(self.conversation)

    def _delete(self, conversation: Conversation) -> None:
        if reply := self._replies.of(conversation):
            reply.abandon()
        self._history.delete(conversation)
        self._node_client.run(ForgetChat(conversation.id), otherwise=lambda reason: None)
        if conversation.id == self.conversation.id:
            self.open(None)

    def _ask_options(self) -> None:
        def chosen(preset: Preset, only_pcs: tuple[str, ...], as_default: bool) -> None:
            self.conversation = self.conversation.with_preset(preset)
            self._change(only_pcs=only_pcs)
            if as_default:
                self._history.save(replace(self._history.defaults.with_preset(preset), only_pcs=only_pcs))
            self._refresh()

        pool = overview.status.pool if (overview := self._node_client.overview) else Pool()
        OptionsDialog(self, self.conversation, self._history, self._measures.traits, pool, chosen)

    def _choose_thinking(self, think: Think | None) -> None:
        """New chats keep to it, since it decides between seconds and minutes."""
        self._change(think=think)
        self._history.save(replace(self._history.defaults, think=think))

    @property
    def choice(self) -> ModelChoice | None:
        return self.picker.choice

    @property
    def is_in_use(self) -> bool:
        return bool(self.pending or (self.isVisible() and not self.writing.is_empty))

    def choose(self, choice: ModelChoice) -> None:
        self._sending.is_waiting = False
        self._fitter.cancel()
        self._change(model=choice.reference, model_name=choice.name)
        self._offer_models()
        self._preload()

    def _keep_choice(self) -> None:
        """So that a drafter, once it is here, does not take the place of its model."""
        if self.choice:
            self.choose(self.choice)

    def show_overview(self, overview: Overview) -> None:
        self._offer_models()

    def _follow_while_waiting(self, overview: Overview) -> None:
        """A message that waits for other PCs is sent also while another page is shown."""
        if self._sending.is_waiting:
            self._offer_models()

    def _offer_models(self) -> None:
        self.picker.offer(self._node_client.overview, self.conversation)
        self._refresh()

    def _refresh(self) -> None:
        choice, reply = self.choice, self._own_reply
        self._describe(choice)
        self._measures.follow(choice)
        self._sending.delay = ""
        if self._sends_when_read:
            self._sending.delay = tr("Your message will be sent when its attachments have been read.")
        elif self._fitter.is_busy:
            self._sending.delay = tr("Looking through the documents…")
        self.composer.setReadOnly(self._fitter.is_busy)
        self._sending.display(choice, self._plan_preview.plan is not None, reply)
        if self._sending.is_waiting and self._sending.step == "chat":
            self._sending.is_waiting = False
            self._submit()
            self._refresh()
            return
        self._more.setEnabled(bool(self.entries))
        self._middle.setCurrentIndex(bool(self.entries))
        self.writing.display(self.conversation, self.entries[: -1 if reply else None])
        self.transcript.display(self.entries, self._status_of(reply))

    def _status_of(self, reply: PendingReply | None) -> str:
        if reply and reply.is_queued:
            return tr("Queued. It starts when the reply in another chat has finished.")
        return reply.waiting or tr("Writing…") if reply else ""

    def _describe(self, choice: ModelChoice | None) -> None:
        overview = self._node_client.overview
        would_ask = bool(choice and overview and overview.status.circle and choice.model.donors)
        self._plan_preview.only_pcs = self.conversation.only_pcs
        is_in_doubt = choice and choice.next_step != "chat"
        is_shown = self.isVisible() and not self.entries
        self._plan_preview.follow(choice if is_shown or is_in_doubt else None, overview, would_ask)
        lines = list(filter(None, [choice.summary, choice.facts()])) if choice else []
        if plan := self._plan_preview.plan:
            lines += ["", describe_plan(plan), describe_preparation(plan)]
            lines += [layer_warning()] if plan.split == "layers" else []
            lines += [describe(ClientCode.WILL_BE_UNCHECKED())] if plan.lacks_replica else []
        elif choice and choice.next_step != "wait":
            lines.append(verdict(choice.fit))
        self.about.setText("\n".join(lines).rstrip())
        self._offer.display(choice, overview)

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def get_model(self) -> None:
        """Downloads the chosen model, or has the pool take it up, if a chat needs that first."""
        if (choice := self.choice) and (step := choice.next_step) in ("download", "together"):
            self.choose(choice)
            (self._transfers.fetch if step == "download" else self._transfers.run_together)(choice)
            self.composer.setFocus()

    def _preload(self) -> None:
        if self.is_in_use and not self.pending and self.choice:
            self._preloader.ask_for(self.choice, self.conversation.id)

    def _stop_preparing(self) -> None:
        self._sends_when_read = False
        self._fitter.cancel()
        self._refresh()

    def _stop(self) -> None:
        if reply := self._own_reply:
            reply.stop()
        else:
            self._sending.is_waiting = False
            self._stop_preparing()

    def _send_or_stop(self) -> None:
        if self._own_reply or self._sending.is_waiting or self._sending.delay:
            self._stop()
        else:
            self._submit()
        self.composer.setFocus()

    def _send_if_read(self) -> None:
        if self._sends_when_read and not self.writing.tray.is_reading:
            self._stop_preparing()
            self._submit()

    def _submit(self) -> None:
        text = self.composer.toPlainText().strip()
        if self._own_reply or self.writing.is_empty or not self.choice:
            return
        if len(text) > MAX_TEXT_CHARACTERS:
            self.failed.emit(
                tr(
                    "The message has more than {count} characters. Shorten it.",
                    count=f"{MAX_TEXT_CHARACTERS:,}",
                )
            )
        elif self.writing.tray.is_reading:
            self._sends_when_read = True
            self._refresh()
        elif self._sending.step == "wait":
            self._change(model=self.choice.reference, model_name=self.choice.name)
            self._sending.is_waiting = True
            self._refresh()
        elif self._sending.step == "chat":
            question = Entry("user", printable(text, "\n\t\r"), documents=self.writing.documents)
            self._prepare(len(self.entries), question, self.writing.clear)

    def _act_on(self, index: int) -> None:
        entry = self.entries[index]

        def resend(text: str) -> None:
            if text or entry.documents:
                self._prepare(index, Entry("user", printable(text, "\n\t\r"), documents=entry.documents))

        if entry.role == "user":
            dialogs.ask_edit(self, entry.text, index + 2 < len(self.entries), resend)
        elif index + 1 < len(self.entries):  # what follows has built on it, so the chat is copied
            self._with_consent(lambda circle: self._ask(index - 1, self.entries[index - 1], circle))
        else:
            self._write_again()

    def _show_version(self, index: int, version: int) -> None:
        self.entries[index] = among_versions(self.entries[index].versions, version)
        self._history.save(self.conversation, self.entries, index)
        self._refresh()

    def _prepare(
        self, position: int, question: Entry, sent: Callable[[Entry], object] = lambda _: None
    ) -> None:
        """Fits its documents to the model, and asks for consent."""

        def send(question: Entry, circle: str) -> None:
            sent(question)
            self._ask(position, question, circle)

        def fitted(question: Entry) -> None:
            self._with_consent(lambda circle: send(question, circle))

        if self.choice and not self._own_reply:
            self._fitter.fit(
                self.choice.reference, self.conversation.system, self.entries[:position], question, fitted
            )

    def _with_consent(self, go: Callable[[str], object], insist: bool = False) -> None:
        chat = self.conversation.id
        if (choice := self.choice) and not choice.download_bytes and not self._own_reply:
            self._consent.ask(
                chat,
                choice,
                self._plan_preview.plan,
                lambda circle: chat == self.conversation.id and go(circle),
                insist,
            )

    def _ask(self, position: int, question: Entry, circle: str) -> None:
        first = position
        if position + 2 < len(self.entries):
            copy = tr("{title} (edited)", title=self.conversation.title)
            self.conversation = replace(self.conversation, id=Conversation().id, title=copy, is_pinned=False)
            first = 0
        self.entries = [*self.entries[:position], question]
        self.conversation = replace(self.conversation, title=self.conversation.title or _title_for(question))
        self._history.save(self.conversation, self.entries, first)
        self.writing.switch_to(self.conversation.id)
        self._write(circle)

    def _write_again(self, continues: bool = False, insist: bool = False) -> None:
        self._with_consent(lambda circle: self._write(circle, continues), insist)

    def _write(self, circle: str, continues: bool = False) -> None:
        assert self.choice
        self._change(model=self.choice.reference, model_name=self.choice.name, updated=time.time())
        self.sidebar.mark(chat := self.conversation)
        if (traits := self._measures.traits) and chat.think not in traits.thinking:
            chat = replace(chat, think=None)  # it was chosen for another model
        self._replies.add(
            PendingReply(self._node_client, self._history, chat, self.entries, circle, continues)
        )
        self.transcript.follow()

    def _written(self, reply: PendingReply, needs_consent: bool) -> None:
        if reply.result:
            self._measures.learn(reply.model, reply.result)
        if not reply.was_stopped and (conversation := self._history.conversations.get(reply.id)):
            self.answered.emit(conversation, time.monotonic() - reply.asked_at)
        overview = self._node_client.overview
        if needs_consent and reply.id == self.conversation.id and overview and overview.status.circle:
            self._write_again(reply.continues, insist=True)
