"""Which text names a model on the Hugging Face hub."""

import re

_HUB_ID = re.compile(
    r"(?:(?:https?://)?(?:www\.)?(?:huggingface\.co|hf\.co)/)?(\w[\w.-]{0,95}/\w[\w.-]{0,95})"
    r"(?:/tree/main|/blob/main/[\w.-]+)?/?(?:[?#]\S*)?",
    re.ASCII,
)


def hub_id(source: str) -> str | None:
    """From the id itself, or the address of the model's page or of one of its files."""
    match = _HUB_ID.fullmatch(source.strip())
    return match[1] if match and ".." not in match[1] and "--" not in match[1] else None
