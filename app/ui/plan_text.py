"""Words the plan of a chat: where it runs, and how fast."""

from app.messages.client import disk_message, gain_message
from app.schema.results import PlanInfo
from app.sizes import format_size
from app.ui.i18n.language import tr
from app.ui.i18n.wording import describe


def format_speed(tokens_per_s: float) -> str:
    return f"{tokens_per_s:,.0f}" if tokens_per_s >= 10 else f"{tokens_per_s:.1f}"


def describe_plan(plan: PlanInfo) -> str:
    speed = format_speed(plan.tokens_per_s)
    how = {
        "local": tr("The chat runs on this PC."),
        "experts": tr("The model is split by expert. Other PCs helping: {count}.", count=plan.peers),
        "layers": tr("The model is split by layer. Other PCs helping: {count}.", count=plan.peers),
    }[plan.split]
    if plan.disk_bytes:
        how += " " + describe(disk_message(format_size(plan.disk_bytes), plan.spinning_disk))
    return f"{how} " + tr("Expect about {speed} tokens a second.", speed=speed)


def describe_preparation(plan: PlanInfo) -> str:
    steps = (
        [tr("This PC first downloads {size} of the model.", size=format_size(plan.fetch_bytes))]
        if plan.fetch_bytes
        else []
    )
    return " ".join(steps + [tr("The other PCs first load their layers.")] * plan.reshapes)


def describe_gain(fits_here: bool, gain: float) -> str:
    return describe(gain_message(fits_here, gain))


def layer_warning() -> str:
    return tr(
        "A PC that runs whole layers of the model sees every word of the chat, "
        "and keeps the chat in its memory for up to ten minutes."
    )
