"""The window and the tray. They only display the node's state and send it commands."""
