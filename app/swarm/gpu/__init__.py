"""This PC's graphics card: whether it is used, and who gets how much of its memory."""
