"""Messages about the running node and its commands."""

from app.messages.message import Code


class NodeCode(Code):
    # The node's lifetime
    ALREADY_RUNNING = (
        "Potluck is already running for this user. Quit it first, or change it with `potluck set`."
    )
    STILL_RUNNING = "Potluck is still running, perhaps in a terminal. End it there."
    QUITTING = "Potluck is quitting. Try again in a moment."
    STOPPED = "The Potluck node has stopped. Run the command again."
    OTHER_RELEASE = (
        "The Potluck that is running is another release, and its answer cannot be read. "
        "End it with `potluck quit`, and try again."
    )

    # What it is doing
    NOT_CONTRIBUTING = "Not contributing"
    MOVING_STORE = "Moving the store"

    # Moving the store
    WAITING_FOR_MOVE = "Waiting until the store has been moved."
    ALREADY_MOVING = "The store is already being moved. Let that finish, or stop it."
    STORE_IN_USE = (
        "The store is in use, perhaps because a model is being added or fetched. "
        "Move it when that has finished."
    )

    # Commands
    UNSENDABLE_ARGUMENT = "An argument is not valid Unicode, or is too large a number. Correct it."
    WRONG_OPTION = "An option has a wrong value ({reason}). Correct it."
    PEERS_CHANGED = "The reply was stopped, because this PC's network or swarm has changed."
    MODELS_INCOMPLETE = "Parts of {names} are missing. Restore them with `potluck get` or `potluck add`."
    NO_DISPLAY_FOR_INVITE = "There is no display on which to ask. Use `potluck join` with that link."
    HOME_NOT_ERASED = "POTLUCK_HOME may hold other files too, so --erase leaves it. Delete it yourself."
