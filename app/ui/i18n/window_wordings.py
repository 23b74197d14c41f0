"""The window's own wording of the messages whose English is meant for a terminal.

It names a page or a button where the command line names a flag, and may leave out arguments.
"""

from app.messages.chat import ChatCode
from app.messages.client import ClientCode, DiskCode
from app.messages.common import Activity
from app.messages.config import ConfigCode
from app.messages.donor import DonorCode
from app.messages.gpu import GpuCode
from app.messages.hub import HubCode
from app.messages.members import MemberCode
from app.messages.message import Code
from app.messages.net import LinkCode, NetCode
from app.messages.node import NodeCode
from app.messages.store import StoreCode


def QT_TR_NOOP(text: str) -> str:
    """Marks a text for Qt's lupdate. It is translated when it is shown."""
    return text


_ONLY_FILES = QT_TR_NOOP("These are only files, so you cannot chat with them. Choose another model.")
_DOES_NOT_FIT = QT_TR_NOOP(
    "The model needs {needed} of RAM, and this PC has {available} free. Close other programs, or let "
    "other PCs help."
)
_NEEDS_CONSENT = QT_TR_NOOP(
    "The model needs {needed} of RAM, and this PC has {available} free. Other PCs can help, if you agree."
)
_HUB_UNREACHABLE = QT_TR_NOOP(
    "Hugging Face cannot be reached. Check the internet connection, then try again."
)
_NO_ROUTE = QT_TR_NOOP(
    "The other PC is off, or the two routers let no connection through. Turn on UPnP in either router, "
    "or turn on relaying in Settings on a PC that can be connected to."
)
_FOLDER_IN_USE = QT_TR_NOOP("A model is being downloaded or used. Move the folder when that has finished.")

WINDOW_WORDINGS: dict[Code, str] = {
    MemberCode.NOT_OPEN: QT_TR_NOOP(
        "The PC at {address} is not adding a PC now, or is pairing with another. Choose “Add a PC” there."
    ),
    DiskCode.SPINNING: QT_TR_NOOP(
        "The disk is as slow as a spinning one. Move the models' folder to an SSD in Settings."
    ),
    GpuCode.TEST_UNFINISHED: QT_TR_NOOP("{name} is not used, since its test never finished."),
    GpuCode.UNTESTED: QT_TR_NOOP("The graphics card will be tested shortly."),
    GpuCode.LISTING_CRASHED: QT_TR_NOOP(
        "A Vulkan driver crashed as it started, so no graphics card is used."
    ),
    MemberCode.NONE_FOUND: QT_TR_NOOP("No PC on this network shows “Add a PC” yet."),
    MemberCode.UNKNOWN_PC: QT_TR_NOOP("That PC is no longer in the list."),
    Activity.PACKING: QT_TR_NOOP("Preparing"),
    Activity.FETCHING: QT_TR_NOOP("Downloading from other PCs"),
    Activity.READING: QT_TR_NOOP("Reading the chat"),
    Activity.WAITING_FOR_DONORS: QT_TR_NOOP("Waiting for other PCs"),
    Activity.DONORS_LOADING: QT_TR_NOOP("Other PCs are loading their layers"),
    ChatCode.TOO_MANY_TOKENS: QT_TR_NOOP(
        "The message has {count:,} tokens, and this model takes {limit:,}. Shorten it."
    ),
    ChatCode.NO_TEMPLATE: QT_TR_NOOP(
        "This model was not made for chatting. Choose one with “instruct” or “chat” in its name."
    ),
    ChatCode.TEMPLATE_INVALID: QT_TR_NOOP(
        "The model's chat template cannot be read ({reason}). Choose another model."
    ),
    ChatCode.TEMPLATE_LOSES_TEXT: QT_TR_NOOP(
        "The model's chat template leaves your messages out. Choose another model."
    ),
    ChatCode.TEMPLATE_FAILED: QT_TR_NOOP(
        "The model refused these messages ({reason}). Change them or the system prompt."
    ),
    ChatCode.TEMPLATE_OVER_LIMIT: QT_TR_NOOP(
        "The model's chat template needs too much time or memory. Start a new chat."
    ),
    ChatCode.API_PORT_IN_USE: QT_TR_NOOP(
        "Port {port} cannot be used, perhaps because another program has it. Choose another."
    ),
    ClientCode.LAYERS_DO_NOT_FIT: _DOES_NOT_FIT,
    ClientCode.EXPERTS_DO_NOT_FIT: _DOES_NOT_FIT,
    ClientCode.LAYERS_NEED_CONSENT: _NEEDS_CONSENT,
    ClientCode.EXPERTS_NEED_CONSENT: _NEEDS_CONSENT,
    ClientCode.CACHE_NEEDS_CONSENT: QT_TR_NOOP(
        "This chat needs {cache} of RAM beside the model, and this PC is {short} short. "
        "Other PCs can help, if you agree."
    ),
    ClientCode.LAYERS_UNCOVERED: QT_TR_NOOP(
        "This chat needs {needed} of RAM, and the PCs that are free have {offered}. Contribute another "
        "{short} on any PC, then try again."
    ),
    ClientCode.EXPERTS_UNCOVERED: QT_TR_NOOP(
        "No PC runs {missing} of the model's {count} experts. Contribute another {size} of RAM on any PC, "
        "then try again."
    ),
    ConfigCode.UNKNOWN_SETTING: QT_TR_NOOP(
        "There is no setting {name!r:.80}. Remove it, or correct its name."
    ),
    DonorCode.LOOKING_FOR_PEERS: QT_TR_NOOP("Looking for other PCs"),
    DonorCode.READY: QT_TR_NOOP("Ready to help"),
    DonorCode.STORING_CHUNKS: QT_TR_NOOP("Storing parts of models: {count:,} to go"),
    DonorCode.STEPPING_ASIDE: QT_TR_NOOP("{name} is pausing, because {reason}."),
    HubCode.NOT_FOUND: QT_TR_NOOP(
        "Hugging Face refused {repository} (HTTP {status}). Check its name. If it needs a login, download "
        "it yourself and add its folder."
    ),
    HubCode.WAITING_FOR_RATE_LIMIT: QT_TR_NOOP("Waiting {seconds} s for Hugging Face's rate limit"),
    HubCode.WAITING_TO_RETRY: QT_TR_NOOP("Waiting {seconds} s to ask Hugging Face again"),
    HubCode.RATE_LIMIT_NOTICE: QT_TR_NOOP(
        "Hugging Face's rate limit paused the download for {seconds} s. It goes on by itself."
    ),
    HubCode.RATE_LIMITED: QT_TR_NOOP("Hugging Face still limits requests. Try again later."),
    HubCode.ARRIVED_DAMAGED: QT_TR_NOOP("{name} arrived damaged several times. Try again later."),
    HubCode.WRONG_ANSWER: QT_TR_NOOP(
        "{host} sends a wrong answer. Sign in to your network if it asks for that, or check your proxy."
    ),
    HubCode.REFUSED: QT_TR_NOOP(
        "Hugging Face refused {repository} (HTTP {status}: {reason}). Check its page, and your proxy."
    ),
    HubCode.GATED_WITHOUT_TOKEN: QT_TR_NOOP(
        "{repository} needs a login. Accept its licence on its page, download it, and add its folder."
    ),
    HubCode.FAILING: QT_TR_NOOP("Hugging Face refused {repository} (HTTP {status}). Try again later."),
    HubCode.STOPS_EARLY: QT_TR_NOOP(
        "Hugging Face keeps breaking off the download of {name}. Try again later."
    ),
    HubCode.UNREACHABLE: _HUB_UNREACHABLE,
    HubCode.KEEP_NEEDS_CONNECTION: _HUB_UNREACHABLE,
    HubCode.UNKNOWN_SOURCE: QT_TR_NOOP(
        "{source} is not a model's name, page or folder. A name looks like {example}."
    ),
    HubCode.OR_KEEP_A_PART: QT_TR_NOOP("{problem}"),
    LinkCode.NO_ROUTE: _NO_ROUTE,
    LinkCode.OFF_OR_NO_ROUTE: _NO_ROUTE,
    NetCode.CANNOT_LISTEN: QT_TR_NOOP(
        "Other PCs cannot connect at {address} ({reason}). Close the program that uses that port, and start "
        "Potluck again."
    ),
    NetCode.MDNS_FAILED: QT_TR_NOOP(
        "PCs on this network cannot be found automatically ({reason}). Add them by address on the Swarm page."
    ),
    NetCode.NOT_BLOCKED: QT_TR_NOOP("That PC is not blocked."),
    NetCode.BROKEN_INVITE: QT_TR_NOOP(
        "That is not a whole invite. Copy all of the link that your friend sent."
    ),
    NodeCode.ALREADY_RUNNING: QT_TR_NOOP("Potluck is already running for this user. Quit it first."),
    NodeCode.STOPPED: QT_TR_NOOP("Potluck's engine stopped. Try again."),
    NodeCode.OTHER_RELEASE: QT_TR_NOOP(
        "Another release of Potluck is running on this PC. Quit it, or restart the PC."
    ),
    NodeCode.MOVING_STORE: QT_TR_NOOP("Moving the models' folder"),
    NodeCode.WAITING_FOR_MOVE: QT_TR_NOOP("Waiting until the models' folder has been moved."),
    NodeCode.STORE_IN_USE: _FOLDER_IN_USE,
    StoreCode.NOT_A_PACK: _ONLY_FILES,
    StoreCode.IN_USE: _FOLDER_IN_USE,
    StoreCode.GONE: QT_TR_NOOP(
        "The models' folder {folder} is gone. Plug its drive in, or empty “store” in settings.json."
    ),
    StoreCode.DISK_FULL: QT_TR_NOOP(
        "The disk is too full: {needed} are needed and {spare} are free. Free some space, or move the "
        "models' folder on the Contribute page."
    ),
    StoreCode.READ_ONLY: QT_TR_NOOP(
        "{folder} is read-only, so nothing more can be stored for others. Move the models' folder on the "
        "Contribute page."
    ),
    StoreCode.NESTED_WITH_STORE: QT_TR_NOOP(
        "{folder} overlaps with the models' present folder. Choose another."
    ),
    StoreCode.NAME_UNTRUSTED: QT_TR_NOOP(
        "You do not trust the publisher of {name!r}. If you know them, trust them on the Models page."
    ),
    StoreCode.UNKNOWN_MODEL: QT_TR_NOOP(
        "Neither this PC nor a connected one has the model {name!r}. Add it on the Models page. {hint}"
    ),
    StoreCode.MODEL_NOT_HERE: QT_TR_NOOP("There is no model {name!r} on this PC."),
    StoreCode.NO_PEER_HAS_MODEL: QT_TR_NOOP(
        "No connected PC has this model. Contribute on a PC that has it, or choose another. {hint}"
    ),
    StoreCode.NO_PEER_HAS_CHUNKS: QT_TR_NOOP(
        "{size} of the model are on no connected PC. Contribute on a PC that has all of it. {hint}"
    ),
    StoreCode.CHUNKS_MISSING: QT_TR_NOOP(
        "{size} of the model are missing here. Download it again, or start a PC that has it. {hint}"
    ),
}
