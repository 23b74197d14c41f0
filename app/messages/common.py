"""Messages that any part may give, and the activities that progress bars name."""

from app.messages.message import Code, Message


class CommonCode(Code):
    NOTHING = ""
    # For text that is already worded: a front end's own, or an older node's.
    VERBATIM = "{text}"
    SENTENCES = "{sentences}"
    STOPPED = "Stopped."
    OUT_OF_MEMORY = (
        "This PC ran out of memory. Close other programs, or use a shorter text or a smaller model."
    )
    SYSTEM_ERROR = "{reason}. Check that it exists, has room and may be used."
    SYSTEM_ERROR_AT = "{reason}: {path}. Check that it exists, has room and may be used."
    PATH_NOT_FOUND = "{reason}: {path}. Check its spelling, and that its drive is connected."
    PATH_NOT_ALLOWED = "{reason}: {path}. Check that you may use it, and that no other program has it open."
    PATH_WITHOUT_ROOM = "{reason}: {path}. Free some space on that drive."
    PATH_TOO_LONG = "{reason}: {path}. Use a shorter path."
    PATH_IS_FOLDER = "{reason}: {path}. A file is needed there."
    INTERNAL_ERROR = "Internal error ({kind}: {detail}). Please report it, with potluck.log."


NO_MESSAGE = CommonCode.NOTHING()


def sentences(*messages: Message) -> Message:
    """One after the other. A single one keeps its own code."""
    said = list(filter(None, messages))
    return said[0] if len(said) == 1 else CommonCode.SENTENCES(sentences=said)


class Activity(Code):
    STARTING = "Starting"
    DOWNLOADING = "Downloading"
    CHECKING = "Checking"
    PACKING = "Packing"
    FETCHING = "Fetching"
    LOADING = "Loading"
    READING = "Reading"
    SCORING = "Scoring"
    PUBLISHING = "Publishing"
    WRITING = "Writing"
    VERIFYING = "Verifying"
    MOVING = "Moving"
    WAITING_FOR_DONORS = "Waiting for donors"
    DONORS_LOADING = "Donors are taking their layers"
