"""The donor's state in one line, as the tray and the Contribute page show it."""

import datetime

from PySide6.QtCore import QDateTime, QLocale

from app.schema.results import Status
from app.ui.i18n.language import tr
from app.ui.i18n.wording import describe
from app.ui.icons import State

_MORNING = datetime.time(8)


def describe_state(status: Status) -> tuple[State, str]:
    if not status.settings.contribute:
        return "off", tr("Not contributing")
    if status.resting:
        until = QDateTime.fromSecsSinceEpoch(min(status.settings.paused_until, 1 << 40)).time()
        reason = {
            "alone": tr("Not contributing: set to “Only me”"),
            "paused": tr(
                "Paused until {time}", time=QLocale().toString(until, QLocale.FormatType.ShortFormat)
            ),
            "network": tr("Paused: you have not agreed to contribute on this network"),
            "memory": tr("Paused: this PC is short of memory"),
            "schedule": tr("Paused: outside the schedule"),
            "battery": tr("Paused: on battery"),
            "metered": tr("Paused: on a metered network"),
            "busy": tr("Paused: this PC is busy"),
        }[status.resting]
        if status.contributing:
            return "working", tr("Finishing a reply. {reason}", reason=reason)
        return "off" if status.resting == "alone" else "paused", reason
    if status.replies:
        return "working", tr("Helping with a reply")
    if status.trouble:
        return "trouble", describe(status.trouble)
    return "ready", describe(status.activity)


def in_an_hour() -> int:
    return int(datetime.datetime.now().timestamp()) + 3600


def tomorrow() -> int:
    """The next morning. Before 4:00 that is the morning of the same date."""
    day = (datetime.datetime.now() + datetime.timedelta(hours=20)).date()
    return int(datetime.datetime.combine(day, _MORNING).timestamp())
