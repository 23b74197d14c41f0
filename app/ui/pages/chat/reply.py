"""One reply of a model's."""

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QWidget

from app.chat.history import Entry, Match, Outcome, split_reasoning
from app.ui.i18n.language import tr
from app.ui.pages.chat.code import CodeView
from app.ui.pages.chat.markdown import Code, Document
from app.ui.pages.chat.message import PADDING, MessageView, Standing, shortened, stack, start_for
from app.ui.pages.chat.text import TextView, quiet_button
from app.ui.plan_text import describe_gain
from app.ui.widgets.controls import frame, label, named, row, show_text

_CHARACTERS_AT_ONCE = 5_000  # a longer reply is laid out in steps, so that the window never stalls
_BLOCKS_AT_ONCE = 10


def describe_outcome(outcome: Outcome) -> str:
    if outcome.finish in ("writing", "failed"):
        return tr("Interrupted")
    if outcome == Outcome("cancelled"):  # before anything was computed
        return tr("stopped")
    parts = [
        tr(
            "{count} tokens a second",
            count=round(outcome.tokens_per_s, 1 if outcome.tokens_per_s < 10 else None),
        )
    ]
    parts *= bool(outcome.tokens_per_s)
    if outcome.peers_used:
        others = tr("computed with {count} other PCs", count=outcome.peers_used)
        parts.append(tr("computed with 1 other PC") if outcome.peers_used == 1 else others)
        parts += filter(None, [describe_gain(outcome.fits_here, outcome.gain)])
        if outcome.checked == "suspect":
            parts.append(tr("may be wrong"))
        elif outcome.is_confirmed:
            parts.append(tr("checked in full by a second PC"))
        elif outcome.checked == "spot-checked":
            parts.append(tr("spot-checked for wrong results"))
        elif outcome.checks:
            parts.append(tr("no second PC could check some parts of this reply"))
        else:
            parts.append(tr("no second PC checked this reply"))
    else:
        parts.append(tr("computed on this PC"))
        parts += [tr("may be wrong")] if outcome.checked == "suspect" else []
    parts += {
        "length": [tr("cut off, because the chat is too long for this model")],
        "limit": [tr("cut off at the length that Options allows")],
        "repeating": [tr("stopped, because it kept repeating itself")],
        "cancelled": [tr("stopped")],
    }.get(outcome.finish, [])
    return " · ".join(parts)


class ReplyView(MessageView):
    continued = Signal()
    version_chosen = Signal(int)

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, tr("Regenerate"))
        self._document, self._answer, self._shown = Document(), "", 0
        self.blocks: list[TextView | CodeView] = []
        self._catching_up = QTimer(self, singleShot=True, interval=1)
        self._catching_up.timeout.connect(self._catch_up)
        self.fold = quiet_button("", self._toggle)
        self.fold.setCheckable(True)
        self.thoughts: TextView | None = None
        self._thoughts, self._thoughts_from = "", 0
        self.model = label(role="section")
        self.model.setIndent(0)
        self.go_on = quiet_button(tr("Continue"), self.continued.emit)
        self._older = named(quiet_button("\u2039", lambda: self._turn(-1)), tr("Earlier version"))
        self._newer = named(quiet_button("\u203a", lambda: self._turn(1)), tr("Later version"))
        self._version = label(role="note", wrap=False)
        self._versions = frame(row(self._older, self._version, self._newer, spacing=0))
        self.left_out, self.notes, self.error = label(role="note"), label(role="note"), label(role="problem")
        self.summary = label(role="note")
        self._head = frame(row(self.fold, None))
        self._foot = frame(
            row(
                self.summary, self._versions, self.copy, self.go_on, self.action, spacing=0, grow=self.summary
            )
        )
        for part in (self.model, self.left_out, self._head, self.notes, self.error, self._foot):
            part.setParent(self)

    def _copied_text(self) -> str:
        return self._answer

    def _turn(self, step: int) -> None:
        """It goes round, so that the button which has the focus is never disabled."""
        self.version_chosen.emit((self.entry.version + step) % len(self.entry.versions))

    def display(self, entry: Entry, standing: Standing) -> None:
        self.entry, self.standing, outcome = entry, standing, entry.outcome
        show_text(self.model, entry.model_name if standing.names_model else "")
        self._thoughts, self._answer = split_reasoning(entry.text)
        self._head.setVisible(bool(self._thoughts))
        self._show_thoughts()
        self._show_answer()
        full = tr(
            "This chat is longer than the model can read, so its first {count} messages were left out.",
            count=outcome.left_out,
        )
        show_text(self.left_out, full if outcome.left_out else "")
        show_text(self.notes, "\n".join(outcome.notes))
        is_suspect = outcome.checked == "suspect" and bool(entry.text) and not standing.status
        suspicion = tr("A PC or graphics card that helped with this reply has since given a wrong result.")
        show_text(self.error, outcome.error or suspicion * is_suspect)
        self.summary.setText(standing.status or ("" if outcome.error else describe_outcome(outcome)))
        self.copy.setVisible(bool(self._answer) and not standing.status)
        self.action.setText(tr("Write again") if is_suspect else tr("Regenerate"))
        self.action.setVisible(standing.can_act and (standing.is_last or is_suspect))
        can_go_on = standing.can_act and standing.is_last and not is_suspect
        self.go_on.setVisible(can_go_on and bool(self._answer) and outcome.finish != "stop")
        self._version.setText(f"{entry.version + 1}/{len(entry.other_versions) + 1}")
        self._versions.setVisible(standing.can_act and bool(entry.other_versions))

    def _toggle(self) -> None:
        self._thoughts_from = 0
        self._show_thoughts()
        self.resized.emit(False)

    def _show_thoughts(self) -> None:
        unfolded = self.fold.isChecked() and bool(self._thoughts)
        self.fold.setText(tr("Hide reasoning") if unfolded else tr("Show reasoning"))
        if unfolded:
            self.thoughts = self.thoughts or TextView(self, tr("Reasoning"))
            self.thoughts.setTextColor(self.palette().placeholderText().color())
            self.thoughts.show_plain(shortened(self._thoughts, self._thoughts_from))
        if self.thoughts:
            self.thoughts.setVisible(unfolded)

    def _show_answer(self) -> None:
        self._shown = min(len(self._answer), self._shown + _CHARACTERS_AT_ONCE)
        blocks = self._document.blocks(self._answer[: self._shown])
        for index, block in enumerate(blocks[: len(self.blocks) + _BLOCKS_AT_ONCE]):
            if index < len(self.blocks) and isinstance(self.blocks[index], CodeView) != isinstance(
                block, Code
            ):
                self._drop_blocks(index)
            if index == len(self.blocks):
                self.blocks.append(CodeView(self) if isinstance(block, Code) else self._prose_view())
                self.blocks[-1].show()
            view = self.blocks[index]
            if isinstance(view, CodeView) and isinstance(block, Code):
                view.display(block)
            elif isinstance(view, TextView) and not isinstance(block, Code):
                view.show_html(block.html)
        self._drop_blocks(len(blocks))
        if self._shown < len(self._answer) or len(self.blocks) < len(blocks):
            self._catching_up.start()

    def _prose_view(self) -> TextView:
        view = TextView(self, tr("Reply"))
        view.typeset.connect(lambda: self.resized.emit(True))
        return view

    def reveal(self, match: Match) -> int | None:
        if (earlier := match.earlier - self._thoughts.casefold().count(match.word)) < 0:
            self._thoughts_from, earlier = start_for(self._thoughts, match.word, match.earlier)
            self.fold.setChecked(True)
            self._show_thoughts()
            self.resized.emit(False)
            return self._select([self.thoughts] if self.thoughts else [], match.word, earlier)
        views = [block.text if isinstance(block, CodeView) else block for block in self.blocks]
        if self._catching_up.isActive() or any(view.is_typesetting for view in views):
            return None
        return self._select(views, match.word, earlier)

    def _catch_up(self) -> None:
        self._show_answer()
        self.resized.emit(True)

    def _drop_blocks(self, first: int) -> None:
        for view in self.blocks[first:]:
            view.hide()
            view.deleteLater()
        del self.blocks[first:]

    def lay_out(self, width: int) -> int:
        above, below = (
            (self.model, self.left_out, self._head, self.thoughts),
            (self.notes, self.error, self._foot),
        )
        return stack([*above, *self.blocks, *below], 0, width, indented=self.thoughts) + PADDING
