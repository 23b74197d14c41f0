"""Messages about the hub, downloads, and adding a model."""

from app.messages.message import Code


class HubCode(Code):
    # The hub
    OTHER_VARIABLE = "The running node was started with another {name}, so yours is not honoured."
    STOPS_EARLY = "The hub stops sending {name} early. Try again later."
    NO_RANGES = "The hub does not send parts of files. Check HF_ENDPOINT, or your proxy."
    NO_SIZE = "The hub does not say how large {name} is. Check HF_ENDPOINT, or your proxy."
    ARRIVED_DAMAGED = "{name} arrived damaged, and was deleted. Add the model again."
    REFUSED = (
        "The hub refused {repository} (HTTP {status}). Check its name. "
        "If it is private or gated, accept its licence there and set HF_TOKEN."
    )
    FAILING = "The hub refused {repository} (HTTP {status}). Try again later."
    UNREACHABLE = (
        "The hub cannot be reached for {repository} ({reason}). "
        "Check the connection and try again; the download resumes."
    )

    # Choosing a model
    UNKNOWN_SOURCE = "{source} is neither a folder, a GGUF file nor a hub id such as {example}."
    NO_GGUF_FILES = "{repository} has no GGUF files. Add it without `:{wanted}`."
    NO_SUCH_QUANTISATION = (
        "{repository} has no {wanted} file. Add {repository}:NAME with one of these: {choices}."
    )
    SEVERAL_GGUFS = "{folder} has several GGUF models. Give the file of the one that you want."

    # Packing
    ALREADY_ADDING = "{source} is already being added. Wait for that to finish."
    KEEP_NEEDS_HUB_MODEL = (
        "--keep needs a model on the hub, from which other PCs can get the rest. Leave it out."
    )
    KEEP_NEEDS_CONNECTION = "--keep needs the hub, which cannot be reached. Check the connection."
    WIDENED = "Potluck has no exact form of this quantisation, so the model will take {size}."
    NOT_THE_PINNED_ROOT = (
        "{name} does not match the root that the catalogue pins. "
        "Delete it from the Hugging Face cache, check HF_ENDPOINT, and add it again."
    )
    OR_KEEP_A_PART = "{problem} Or keep only a part of the model, with --keep SIZE."

    # Making a pack's chunks from its source
    NOT_A_PACK = "This is not a packed model. Pack it with `potluck add`."
    SOURCE_UNREADABLE = "The model's source cannot be read ({reason}). Update Potluck."
    SOURCE_DIFFERS = (
        "What the hub has of {name} does not match the model's manifest. "
        "Update Potluck, or get the model from a PC that has it."
    )

    # Mirrors
    MIRROR_READ_ONLY = "{folder} is read-only, so it can hold no mirror. Move the store."
