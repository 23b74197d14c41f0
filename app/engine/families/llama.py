"""Llama and the dense models that share its layout, such as SmolLM2 and the ternary Falcons."""

from app.engine.families.config import DecoderConfig


class Config(DecoderConfig, frozen=True, kw_only=True):
    """The plain decoder, from which the other families depart."""
