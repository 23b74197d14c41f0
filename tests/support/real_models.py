"""The catalogue's models that the slow tests run with their real weights."""

from app.store.catalogue import CATALOGUE

PINNED = [listing for listing in CATALOGUE if listing.roots]
GRANITE, SMOL = (listing.name for listing in PINNED)
