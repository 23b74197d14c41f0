"""Brings models into the store, from checkpoints or from peers, and writes them out again."""
