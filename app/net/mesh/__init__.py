"""The lasting links to peers, and which swarm they belong to."""
