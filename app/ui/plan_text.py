"""How a chat is, or would be, shared out, in words."""

from app.schema.results import PlanInfo
from app.sizes import format_size
from app.ui.i18n.language import tr


def describe_plan(plan: PlanInfo) -> str:
    speed = f"{plan.tokens_per_s:,.0f}" if plan.tokens_per_s >= 10 else f"{plan.tokens_per_s:.1f}"
    how = {
        "local": tr("Runs on this PC."),
        "experts": tr("Split by expert. Other PCs helping: {count}.", count=plan.peers),
        "layers": tr("Split by layer. Other PCs helping: {count}.", count=plan.peers),
    }[plan.split]
    return f"{how} " + tr("Expect about {speed} tokens a second.", speed=speed)


def describe_preparation(plan: PlanInfo) -> str:
    steps = (
        [tr("This PC first fetches {size}.", size=format_size(plan.fetch_bytes))] if plan.fetch_bytes else []
    )
    return " ".join(steps + [tr("The other PCs first load their layers.")] * plan.reshapes)


def layer_warning() -> str:
    return tr(
        "A PC that runs whole layers holds more of a chat than one that runs experts: "
        "it sees every token, and remembers them for up to five minutes."
    )
