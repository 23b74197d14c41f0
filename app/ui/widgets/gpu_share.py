"""How much of the graphics card's memory is given to others, or why the card is not used."""

from PySide6.QtWidgets import QWidget

from app.messages.gpu import GpuCode
from app.schema.gpu import GpuStatus
from app.sizes import format_size
from app.ui.i18n.language import tr
from app.ui.i18n.wording import describe
from app.ui.widgets.budgets import Amount
from app.ui.widgets.controls import column, label, show_text

_WITHOUT_A_CARD = GpuCode.OFF, GpuCode.NONE, GpuCode.SOFTWARE


class GpuShare(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.memory, self.note = Amount(tr("&Graphics card memory to give"), 10**9, " GB"), label(role="note")
        self.setLayout(column(self.memory, self.note, spacing=2))

    def display(self, gpu: GpuStatus, allowed: int) -> None:
        """The slider stays while the card is away, so that the owner can take the permission back."""
        is_ready = gpu.state == "ready"
        self.memory.setVisible(is_ready or bool(allowed))
        in_use = tr("{size} in use.", size=format_size(gpu.used)) + " " if gpu.used else ""
        self.memory.display(allowed, gpu.memory, in_use + describe(gpu.summary))
        terms = tr(
            "Your own chats use what you do not give. Potluck steps aside when another program needs it."
        )
        if gpu.is_integrated:
            terms = tr("This card shares the PC's RAM, so it adds speed but no memory.")
        if is_ready:
            show_text(self.note, f"{terms} {describe(GpuCode.EXPERIMENTAL())}")
        else:
            show_text(
                self.note, "" if allowed or gpu.summary.code in _WITHOUT_A_CARD else describe(gpu.summary)
            )
