"""Says whether a model on this disk can be added, from its headers and config alone."""

from pathlib import Path

from app.engine.chat_config import describe_text
from app.engine.checkpoints.checkpoint import Checkpoint
from app.engine.checkpoints.stored import FileBlob
from app.engine.packing import Packer
from app.errors import PotluckError, explain
from app.messages.message import Message


def open_checkpoint(path: Path) -> Checkpoint:
    """A folder with a config.json, or a GGUF file, which may be any part of a split one."""
    if path.is_dir():
        return Checkpoint(path.joinpath)
    from app.engine.checkpoints.gguf_file import GgufCheckpoint  # slow to import

    return GgufCheckpoint(
        path.name, lambda name: FileBlob(it) if (it := path.with_name(name)).is_file() else None
    )


def refusal(path: Path) -> Message | None:
    """Why adding it would fail, or None. Only damaged weights go unnoticed.

    A large model takes a second or two, so a caller that asks often should keep the answer.
    """
    try:
        checkpoint = open_checkpoint(path)
        describe_text(checkpoint, Packer(checkpoint, None).config.vocab_size)
    except (PotluckError, OSError) as error:
        return explain(error)
    return None
