"""One encrypted, authenticated connection between two machines."""
