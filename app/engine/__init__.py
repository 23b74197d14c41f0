"""Arithmetic only: weights and tokens in, logits out, with the same bits on every CPU."""
