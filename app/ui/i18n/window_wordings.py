"""The window's own wording of the messages whose English is meant for a terminal.

It names a page or a button where the command line names a flag, and may leave out arguments.
"""

from app.messages.chat import ChatCode
from app.messages.common import Activity
from app.messages.message import Code


def QT_TR_NOOP(text: str) -> str:
    """Marks a text for Qt's lupdate. It is translated when it is shown."""
    return text


WINDOW_WORDINGS: dict[Code, str] = {
    ChatCode.TOO_MANY_TOKENS: QT_TR_NOOP(
        "The message has {count:,} tokens, and this model takes {limit:,}. Shorten it."
    ),
    ChatCode.NO_TEMPLATE: QT_TR_NOOP(
        "This model has no chat template, so it cannot chat. Choose an instruct model."
    ),
    ChatCode.TEMPLATE_FAILED: QT_TR_NOOP(
        "The model refused these messages ({reason}). Change them or the system prompt."
    ),
    ChatCode.TEMPLATE_OVER_LIMIT: QT_TR_NOOP(
        "The model's chat template needs too much time or memory. Start a new chat."
    ),
    Activity.PACKING: QT_TR_NOOP("Preparing"),
    Activity.FETCHING: QT_TR_NOOP("Fetching from other PCs"),
    Activity.READING: QT_TR_NOOP("Reading the chat"),
    Activity.WAITING_FOR_DONORS: QT_TR_NOOP("Waiting for other PCs"),
    Activity.DONORS_LOADING: QT_TR_NOOP("Other PCs are loading their layers"),
}
