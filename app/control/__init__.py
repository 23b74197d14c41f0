"""The socket between a node and its clients: the window and the command line."""
