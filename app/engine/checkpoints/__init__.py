"""Reads checkpoints as their publishers store them, a few rows at a time."""
