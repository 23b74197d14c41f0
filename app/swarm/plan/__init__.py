"""Chooses where a chat runs. Only planner.py and link_probe.py do I/O."""
