"""The catalogue's models that the slow tests run with their real weights."""

from app.store.catalogue import CATALOGUE

PINNED = CATALOGUE[:2]  # the larger SmolLM2s would add nothing but time and gigabytes
GRANITE, SMOL = (listing.name for listing in PINNED)
