"""Holds a share of some models, and computes it for other PCs."""
