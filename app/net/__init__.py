"""Encrypted connections between machines. It knows nothing of models. See docs/protocol.md."""
