"""Messages about the hub, downloads, and adding a model."""

from app.messages.message import Code


class HubCode(Code):
    # Waiting for the hub
    WAITING_FOR_RATE_LIMIT = "Waiting {seconds} s for the hub's rate limit"
    WAITING_TO_RETRY = "Waiting {seconds} s to ask the hub again"
    RATE_LIMIT_NOTICE = "The hub's rate limit paused the download for {seconds} s. It goes on by itself."
    RETRY_NOTICE = "A failed request paused the download for {seconds} s. It goes on by itself."
    SKIPPING = "Skipping ahead, since the server sends only whole files"

    # Reaching the hub
    UNREACHABLE = (
        "The hub cannot be reached for {repository} ({reason}). "
        "Check the connection and try again; the download resumes."
    )
    CONNECTION_LOST = (
        "The connection to {host} keeps failing ({reason}). "
        "Check the connection and try again; the download resumes."
    )
    OFFLINE_MODE = "HF_HUB_OFFLINE is set, and the Hugging Face cache lacks files of {repository}. Unset it."
    BAD_ENDPOINT = "HF_ENDPOINT is not an http or https address. Correct it, or unset it."
    BAD_PROXY = "{variable} is not the address of an HTTP or SOCKS5 proxy. Correct it, or unset it."
    PROXY_FAILED = (
        "The proxy {proxy} does not connect to the hub ({reason}). "
        "Check that it runs, and its address and password in your proxy settings."
    )
    BAD_CERTIFICATE = (
        "The certificate of {host} is not trusted. Check this PC's date. "
        "If your network inspects traffic, set SSL_CERT_FILE to its certificate."
    )
    CERTIFICATES_UNREADABLE = "The trusted certificates cannot be read ({reason}). Check SSL_CERT_FILE."
    BAD_REDIRECT = (
        "{host} redirects in a circle, or to something that is no address. Check HF_ENDPOINT, or your proxy."
    )
    WRONG_ANSWER = (
        "{host} sends something else than was asked for, such as a web page. "
        "Sign in to your network if it asks for that, or check HF_ENDPOINT and your proxy."
    )
    HOST_REFUSED = (
        "The download from {host}, which stores the hub's files, was refused (HTTP {status}). "
        "Allow that host in your proxy or firewall, or try again later."
    )
    STOPS_EARLY = "The hub stops sending {name} early. Try again later."
    ARRIVED_DAMAGED = (
        "{name} arrived damaged several times. Check HF_ENDPOINT and your proxy, or try again later."
    )

    # The hub's refusals
    RATE_LIMITED = (
        "The hub still limits requests for {repository} (HTTP {status}). "
        "Try again later, or set HF_TOKEN for a limit of your own; the download resumes."
    )
    FAILING = "The hub keeps failing for {repository} (HTTP {status}). Try again later; the download resumes."
    NOT_FOUND = (
        "The hub refused {repository} (HTTP {status}): it does not exist, or is private. "
        "Check its name. For a private model, set HF_TOKEN to a token that may read it."
    )
    GATED_WITHOUT_TOKEN = (
        "{repository} is gated, and no token is set. "
        "Accept its licence on its page, and set HF_TOKEN to your token."
    )
    GATED = (
        "{repository} is gated, and your token has no access to it. "
        "Accept its licence on its page, and check that HF_TOKEN may read gated repositories."
    )
    BAD_TOKEN = "The hub's token is not valid. Set HF_TOKEN to a new one, or remove it for a public model."
    NO_SUCH_REVISION = (
        "{repository} has no such branch, tag or commit. Check the address, or leave the revision out."
    )
    NO_SUCH_FILE = (
        "{repository} lists {name}, but the server does not have it. Check HF_ENDPOINT, or try again later."
    )
    REFUSED = (
        "The hub refused {repository} (HTTP {status}: {reason}). Check its page, HF_TOKEN and your proxy."
    )

    # Choosing a model
    UNKNOWN_SOURCE = "{source} is neither a folder, a GGUF file nor a hub id such as {example}."
    NO_GGUF_FILES = "{repository} has no GGUF files. Add it without `:{wanted}`."
    NO_SUCH_QUANTISATION = (
        "{repository} has no {wanted} file. Add {repository}:NAME with one of these: {choices}."
    )
    ANOTHER_QUANTISATION_WORKS = "{problem} This one works: {repository}:{choice}"
    NO_GGUF_IN_FOLDER = (
        "{repository} has no GGUF model in {folder}. "
        "If that folder holds safetensors, download it and add it from the disk."
    )
    SEVERAL_GGUFS = "{folder} has several GGUF models. Give the file of the one that you want: {files}."
    MODELS_IN_FOLDERS = (
        "{source} has no model of its own. Add one of its folders from the disk instead: {folders}."
    )
    AUXILIARY_FILE = "{name} only accompanies a model. Choose the model's own GGUF file."
    ONLY_AUXILIARY_FILES = (
        "{source} has only GGUF files that accompany a model, such as an mmproj or imatrix file. "
        "Get the model's own GGUF file."
    )
    ONLY_CONSOLIDATED = (
        "{source} has its weights only in Mistral's consolidated format, which Potluck does not read. "
        "Choose a copy for transformers, or a GGUF file."
    )
    NO_SUCH_PATH = "{path} does not exist, or may not be read. Check the path."
    PART_OF_CHECKPOINT = "{path} is only one file of a model. Add its folder, {folder}."
    NOT_A_FILE = "{path} is neither a folder nor an ordinary file. Give a model's folder or GGUF file."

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
    SOURCE_UNREADABLE = "The model's source cannot be read ({reason}). Update Potluck."
    SOURCE_DIFFERS = (
        "What the hub has of {name} does not match the model's manifest. "
        "Update Potluck, or get the model from a PC that has it."
    )

    # Mirrors
    MIRROR_READ_ONLY = "{folder} is read-only, so it can hold no mirror. Move the store."
