"""The node speaks English, and of command-line flags. Here its sentences are put for the window."""

import functools
import re

from app.jobs import Progress
from app.sizes import format_size
from app.ui.i18n.language import tr


def wordings() -> dict[str, str]:
    """By the node's own words, in which `{}` stands for what varies. Values are numbered from 0."""
    return {
        "Starting": tr("Starting"),
        "Downloading": tr("Downloading"),
        "Checking": tr("Checking"),
        "Packing": tr("Preparing"),
        "Fetching": tr("Fetching from other PCs"),
        "Loading": tr("Loading"),
        "Reading": tr("Reading the chat"),
        "Moving": tr("Moving"),
        "Waiting for donors": tr("Waiting for other PCs"),
        "Ready": tr("Ready to help"),
        "Looking for peers": tr("Looking for other PCs"),
        "Waiting for a model to share": tr("Waiting for a model to share"),
        "Taking its share: {} of {} experts": tr("Loading its share: {0} of {1} experts"),
        "Taking its share: {} of {} layers": tr("Loading its share: {0} of {1} layers"),
        "Donors are taking their layers": tr("Other PCs are loading their layers"),
        "Storing parts of models: {} chunks to go": tr("Storing parts of models: {0} to go"),
        "blocked by you": tr("Blocked by you"),
        "The reply was stopped, because this PC now works with other PCs.": tr(
            "The reply was stopped, because this PC's network or swarm has changed."
        ),
        "Still looking for other PCs on the internet.": tr("Still looking for other PCs on the internet."),
        "Stopped.": tr("Stopped."),
        "Waiting for another reply to finish.": tr("Waiting for another reply to finish."),
        "The Potluck node has stopped. Run the command again.": tr("Potluck's engine stopped. Try again."),
        "The text has {} tokens, and this model takes {}. Shorten it, or start a new chat.": tr(
            "The message has {0} tokens, and this model takes {1}. Shorten it."
        ),
        "This model has no chat template. Use --raw, or choose an instruct model.": tr(
            "This model was not made for chatting. Choose one with “instruct” or “chat” in its name."
        ),
        "The model's chat template failed: {}. Change the messages, or use --raw.": tr(
            "The model refused these messages ({0}). Change them or the system prompt."
        ),
        "Nobody {}runs {} of the model's {} experts, so {} are missing. Another {} of RAM would cover them: "
        "contribute it on a PC, or give it here with --ram.": tr(
            "No PC runs {1} of the model's {2} experts. "
            "Contribute another {4} of RAM on any PC, then try again."
        ),
        "The model's experts need {} of RAM, and this PC has {} for them.": tr(
            "The model needs {0} of RAM, and this PC has {1} free."
        ),
        "The model's layers need {} of RAM, and this PC has {} for them.": tr(
            "The model needs {0} of RAM, and this PC has {1} free."
        ),
        "The model's {} layers need {} of RAM for this conversation, and the PCs that are free to run them "
        "have {}. Contribute another {} on a PC, or give it here with --ram.": tr(
            "This chat needs {1} of RAM, and the PCs that are free have {2}. "
            "Contribute another {3} on any PC, then try again."
        ),
        "Other PCs can run them, if you agree with --split layers.": tr("Other PCs can help, if you agree."),
        "Free some memory, raise --ram, or contribute on other PCs.": tr(
            "Close other programs, or let other PCs help."
        ),
        "Other PCs can run them, if you agree with --split experts.": tr("Other PCs can help, if you agree."),
        "{} of the model are missing or damaged here, and no peer has them. "
        "Add the model again, or start a PC that has it.": tr(
            "{0} of the model are missing here. Download it again, or start a PC that has it."
        ),
        "{} of the model are on no peer that can be reached. Contribute on a PC that has all of it.": tr(
            "{0} of the model are on no PC in sight. Contribute on a PC that has all of it."
        ),
        "No peer that can be reached has the model {}. "
        "Start Potluck and contribute on a PC that has it, or name that PC with --peer.": tr(
            "No PC in sight has this model. Contribute on a PC that has it, or choose another."
        ),
        "{} gave a wrong result and is now blocked, so this reply cannot be trusted. Regenerate it.": tr(
            "{0} gave a wrong result and is now blocked, so this reply cannot be trusted. Regenerate it."
        ),
        "No second PC can repeat some of this reply, so it is unchecked.": tr(
            "No second PC can repeat some of this reply, so it is unchecked."
        ),
        "{} is stepping aside, because ": tr("{0} is stepping aside:") + " ",
        "it is short of memory.": tr("it is short of memory."),
        "it is outside its schedule.": tr("it is outside its schedule."),
        "it is on battery.": tr("it is on battery."),
        "its network is metered.": tr("its network is metered."),
        "it is busy.": tr("it is busy."),
        "It finishes what nobody else can take over.": tr("It finishes what nobody else can take over."),
        "{} is neither a folder, a GGUF file nor a hub id such as {}.": tr(
            "{0} is no model's name, page or folder. A name looks like {1}."
        ),
        "{} is not {}. Download it again.": tr(
            "{0} is not a model's file, or is damaged. Download it again."
        ),
        "Potluck has no exact form of this quantisation, so the model will take {}.": tr(
            "Potluck has no exact form of this quantisation, so the model will take {0}."
        ),
        "Or keep only a part of the model, with --keep SIZE.": tr("Or keep only a part of the model."),
        "The model has no {}. Choose a checkpoint that has one, or a GGUF file.": tr(
            "The model has no {0}. Choose a model from Hugging Face that has one."
        ),
        "Potluck cannot run the architecture {}. Choose a model of one of these: {}.": tr(
            "Potluck cannot run models of the kind {0}. Choose one of these kinds: {1}."
        ),
        "{} is truncated. Download or copy it again.": tr("{0} is cut short. Download or copy it again."),
        "The hub refused {} (HTTP {}).": tr("Hugging Face refused {0} (HTTP {1})."),
        "Check its name. If it is private or gated, accept its licence there and set HF_TOKEN.": tr(
            "Check its name. If it needs a login, download it yourself and add its folder."
        ),
        "Try again later.": tr("Try again later."),
        "The hub cannot be reached for {} ({}). "
        "Check the connection and try again; the download resumes.": tr(
            "Hugging Face cannot be reached. Check the internet connection, then resume."
        ),
        "The disk of {} is too full: {} are needed and {} can be spared. "
        "Free some space, or use `potluck store move`.": tr(
            "The disk is too full: {1} are needed and {2} are free. "
            "Free some space, or move the models' folder on the Contribute page."
        ),
        "The store is no longer at {}. Plug its drive in, or empty `store` in settings.json.": tr(
            "The models' folder {0} is gone. Plug its drive in, or empty “store” in settings.json."
        ),
        "{} is not empty. Choose an empty or a new folder.": tr("{0} is not empty. Choose an empty folder."),
        "A model is being added or fetched. Move the store when that has finished.": tr(
            "A model is being downloaded. Move the folder when that has finished."
        ),
        "{} is not an address. Write it like 192.168.1.20:{}.": tr(
            "{0} is not an address. Write it like 192.168.1.20:{1}."
        ),
        "That is not a whole invite. Copy all of the link from `potluck invite`.": tr(
            "That is not a whole invite. Copy all of the link that your friend sent."
        ),
        "Only the PC that founded this swarm can replace its invite. Do it there.": tr(
            "Only the PC that founded this swarm can replace its invite. Do it there."
        ),
        "{} is not valid JSON ({}). Mend it, or get it again.": tr("{0} cannot be read ({1})."),
        "The setting {} is wrong: {} is not a size. Write it like 500MB, 1.5 GiB or 0.": tr(
            "The setting {0} is wrong: {1} is not a size. Write it like 500MB, 1.5 GiB or 0."
        ),
        "The API cannot listen on port {}, which may be in use. Choose another port.": tr(
            "Port {0} cannot be used, perhaps because another program has it. Choose another."
        ),
        "There is no setting {}. See `potluck set` for their names.": tr("There is no setting {0}."),
        "{} was written by a newer Potluck. Update this one.": tr(
            "{0} was written by a newer Potluck. Update this one."
        ),
        "This PC ran out of memory. Close other programs, or use a shorter text or a smaller model.": tr(
            "This PC ran out of memory. Close other programs, or use a shorter text or a smaller model."
        ),
    }


@functools.cache
def _pattern(sentence: str) -> re.Pattern[str]:
    """A phrase without a full stop is a whole message. Others may be part of one."""
    body = "(.{0,300}?)".join(map(re.escape, sentence.split("{}")))
    return re.compile(f"(?:^|(?<=[.:] )){body}" if sentence.endswith((".", " ")) else f"^{body}$")


def reword(said: object) -> str:
    """What has no wording here is shown as the node said it."""
    message = str(said)
    for sentence, wording in wordings().items():
        if max(sentence.split("{}"), key=len) in message and (match := _pattern(sentence).search(message)):
            message = message[: match.start()] + wording.format(*match.groups()) + message[match.end() :]
    return message


def describe_progress(progress: Progress) -> str:
    activity = reword(progress.activity)
    if not progress.total:
        return f"{activity}…"
    amount = format_size if progress.unit == "B" else "{:,}".format
    parts = [
        f"{activity}: " + tr("{done} of {total}", done=amount(progress.done), total=amount(progress.total))
    ]
    if progress.rate > 0 and progress.done < progress.total:
        minutes, seconds = divmod(round((progress.total - progress.done) / progress.rate), 60)
        parts += [f"{format_size(progress.rate)}/s"] if progress.unit == "B" else []
        parts.append(tr("{time} left", time=f"{minutes}:{seconds:02}"))
    return " · ".join(parts)
