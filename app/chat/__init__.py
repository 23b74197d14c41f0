"""Conversations: templates, tokens and replies."""
