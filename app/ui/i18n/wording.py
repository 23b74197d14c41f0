"""Puts the node's messages into the window's language, by their codes."""

from PySide6.QtCore import QCoreApplication

from app.jobs import Progress
from app.messages.message import Code, Message
from app.sizes import format_size
from app.ui.i18n.language import tr
from app.ui.i18n.window_wordings import WINDOW_WORDINGS


def template_of(code: Code) -> str:
    """The window's own wording if it has one, or else the code's, translated."""
    if code in WINDOW_WORDINGS:
        return tr(WINDOW_WORDINGS[code])
    return QCoreApplication.translate(type(code).__name__, code.value)


def describe(message: Message) -> str:
    return message.worded(template_of)


def describe_progress(progress: Progress) -> str:
    activity = describe(progress.activity)
    if not progress.total:
        return f"{activity}…"
    amount = format_size if progress.unit == "B" else "{:,}".format
    parts = [
        f"{activity}: " + tr("{done} of {total}", done=amount(progress.done), total=amount(progress.total))
    ]
    if progress.rate > 0 and progress.done < progress.total:
        minutes, seconds = divmod(round((progress.total - progress.done) / progress.rate), 60)
        parts += [f"{format_size(progress.rate)}/s"] if progress.unit == "B" else []
        parts.append(tr("{time} left", time=f"{minutes}:{seconds:02}"))
    return " · ".join(parts)
