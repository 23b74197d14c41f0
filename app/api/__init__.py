"""The OpenAI-compatible server, which is a client of the node."""
