"""The window's language, and its wording of the node's messages."""
