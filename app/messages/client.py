"""Messages about where a reply runs, and about the donors that compute it."""

from app.messages.common import NO_MESSAGE, sentences
from app.messages.message import Code, Message


class ClientCode(Code):
    # Planning.
    LAYERS_DO_NOT_FIT = (
        "The model's layers need {needed} of RAM, and this PC has {available} for them. "
        "Free some memory, raise --ram, or contribute on other PCs."
    )
    LAYERS_NEED_CONSENT = (
        "The model's layers need {needed} of RAM, and this PC has {available} for them. "
        "Other PCs can run them, if you agree with --split layers."
    )
    EXPERTS_DO_NOT_FIT = (
        "The model's experts need {needed} of RAM, and this PC has {available} for them. "
        "Free some memory, raise --ram, or contribute on other PCs."
    )
    EXPERTS_NEED_CONSENT = (
        "The model's experts need {needed} of RAM, and this PC has {available} for them. "
        "Other PCs can run them, if you agree with --split experts."
    )
    CACHE_DOES_NOT_FIT = (
        "This conversation needs {cache} of RAM beside the model, and this PC is {short} short. "
        "Free some memory, or shorten the conversation."
    )
    CACHE_NEEDS_CONSENT = (
        "This conversation needs {cache} of RAM beside the model, and this PC is {short} short. "
        "Other PCs can hold it, if you agree with --split layers."
    )
    RAM_NOT_FREE = (
        "{allowed} of RAM may be used, but only {free} is free. Using more would slow this PC down."
    )
    NO_EXPERTS = "This model is dense, and has no experts to split. Use --split layers."
    LAYERS_NOWHERE = "Some of the model's layers are on no PC in sight. Start a PC that has them."
    EXPERTS_NOWHERE = "Some of the model's experts are on no PC in sight. Start a PC that has them."
    LAYERS_UNCOVERED = (
        "The model's {count} layers need {needed} of RAM for this conversation, and the PCs that are free "
        "to run them have room for {offered}. Contribute another {short} on a PC, or pass {flags} here."
    )
    EXPERTS_UNCOVERED = (
        "Nobody runs {missing} of the model's {count} experts, so {size} are missing. "
        "Another {size} of RAM would cover them: contribute it on a PC, or pass {flags} here."
    )

    # A donor's failures. The first one names the donor, and the others are its `trouble`.
    DONOR_FAILED = "{donor}: {trouble}"
    UNASKED_ANSWER = "The donor answered what was not asked."
    MISSIZED_ANSWER = "The donor sent a result of the wrong size."
    DONOR_LEFT = "The donor has left."
    DONOR_LOST = "The connection to the donor was lost."
    LAYERS_NOT_TAKEN = "The donor does not take the layers that it was asked for."
    LAYERS_STALLED = "The donor has stopped fetching its layers."
    DONOR_FINISHES = "{leaving} It finishes what nobody else can take over."
    WAITING_FOR_DONOR = "Waiting for {donors} to come back, for up to two minutes. The reply then goes on."

    # Checking.
    NOT_CHECKABLE = (
        "No second PC has the parts of this model that other PCs would run, so their work could not be "
        "checked. Download the model, contribute on another PC, or allow replies that cannot be checked."
    )
    CHECK_LOST = (
        "No second PC can check this reply any more, so it ends here. "
        "Regenerate it, or allow replies that cannot be checked."
    )
    WILL_BE_UNCHECKED = "No second PC has all that the other PCs run, so their work cannot be checked."
    LIAR_REPLACED = "{donors} gave a wrong result and is now blocked. The reply goes on without it."
    RESULT_REPLACED = "A PC gave a wrong result, so the reply is being computed again."
    TAKEN_BACK = "Some of the text was wrong. The reply goes on from its last right token."
    CANNOT_CHECK = "No second PC can repeat some of this reply, so it is unchecked."
    RESULTS_DIFFER = (
        "These PCs gave different results, and this PC could not recompute them: {donors}. "
        "Regenerate the reply."
    )
    WRONG_RESULT = (
        "{donors} gave a wrong result and is now blocked, so this reply cannot be trusted. Regenerate it."
    )
    UNTRACED_RESULT = "A PC gave a wrong result, so this reply cannot be trusted. Regenerate it."


# A reply that has ended with one of these may have wrong text in it.
SUSPECT_CODES = (ClientCode.RESULTS_DIFFER, ClientCode.WRONG_RESULT, ClientCode.UNTRACED_RESULT)


class DiskCode(Code):
    """For a model whose experts do not all fit the RAM."""

    READS_EXPERTS = "{size} of the model does not fit the RAM, and is read from the disk as it is needed."
    EXPECTED_SPEED = "Expect about {speed} tokens a second."
    MORE_RAM_HELPS = "More RAM, here or on a friend's PC, would make it faster."
    SPINNING = "The disk is as slow as a spinning one. Move the models to an SSD with `potluck store move`."


def disk_message(size: str, is_spinning: bool) -> Message:
    return sentences(
        DiskCode.READS_EXPERTS(size=size), DiskCode.SPINNING() if is_spinning else DiskCode.MORE_RAM_HELPS()
    )


class GainCode(Code):
    """A part of the line under a reply that other PCs helped with."""

    ROOM = "too large for this PC's free memory"
    FASTER = "an estimated {times} times the speed of this PC alone"
    SAME = "about as fast as this PC alone"
    SLOWER = "probably slower than this PC alone"


def gain_message(fits_here: bool, gain: float) -> Message:
    """The speed alone is an estimate, so a small difference is not claimed either way."""
    if not fits_here:
        return GainCode.ROOM()
    if gain >= 1.1:
        return GainCode.FASTER(times=f"{gain:.1f}")
    return GainCode.SAME() if gain > 0.9 else GainCode.SLOWER() if gain else NO_MESSAGE
